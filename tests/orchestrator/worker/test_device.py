"""A worker's GPU, and `doctor`'s check of it, with the faults that real machines have."""

import os

import pytest
import torch

from orchestrator.records.storage import Records
from orchestrator.remote.doctor import checked
from orchestrator.remote.gpu_check import check_gpus
from orchestrator.worker import train
from orchestrator.worker.device import claim_device
from orchestrator.worker.protocol import Allocation
from tests.pretend_gpu import pretend_gpu
from tests.samples import tiny_sweep

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver by"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nSearch for more"
FAULTS = {
    "old driver": ("torch.cuda.init", OLD_DRIVER, "too old (found version 12020). torch"),
    "V100": ("torch.ones", NO_KERNEL, "has no kernels for the Pretend GPU"),
}


@pytest.fixture(autouse=True)
def undone(monkeypatch):
    """All that `claim_device` sets in this process."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.devnull)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)


def failing(message):
    def fail(*_, **__):
        raise RuntimeError(message)

    return fail


def doctor(declared=1):
    return checked("GPUs", "here", lambda: check_gpus(declared))


def test_a_worker_with_no_gpu_sees_none():
    with pretend_gpu():
        assert (claim_device(1, 0.25).type, os.environ["CUDA_VISIBLE_DEVICES"]) == ("cuda", "3")
        assert (claim_device(1, 0).type, os.environ["CUDA_VISIBLE_DEVICES"]) == ("cpu", "")


def test_a_gpu_that_was_only_declared_is_warned_of(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert claim_device(1, 1).type == "cpu"
    assert "runs on the CPU" in caplog.text
    assert "Ray offers 1, but PyTorch can use 0" in doctor()["detail"]


@pytest.mark.parametrize(("call", "error", "said"), FAULTS.values(), ids=FAULTS)
def test_an_unusable_gpu_fails_doctor_and_stops_the_sweep_with_its_trials_unspent(
    call, error, said, drive, sweeps, monkeypatch
):
    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr(call, failing(error))
        patch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_100"])
        patch.setattr(train, "updates", lambda job, inputs, device: train.work(job, inputs, Allocation(gpus=1)))
        check, seen = doctor(), drive(tiny_sweep(), sweeps)
    assert (check["ok"], said in check["detail"]) == (False, True)
    assert (seen["state"], seen["reason"]) == ("failed", check["detail"])
    assert [trial.state for trial in Records(sweeps, "tiny").read_trials().values()] == ["stopped"]


def test_a_worker_whose_cuda_is_broken_dies_and_is_not_reused(monkeypatch):
    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch, "ones", failing("CUDA error: an illegal memory access was encountered"))
        with pytest.raises(RuntimeError, match="illegal memory access"):
            next(train.work(None, None, Allocation(gpus=1)))
        assert "GPU 0 cannot run a kernel" in doctor()["detail"]


def test_doctor_compiles_once_on_each_kind_of_gpu(monkeypatch):
    compiled = []
    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch, "compile", lambda function: compiled.append(function) or function)
        patch.setattr(torch.cuda, "device_count", lambda: 3)
        patch.setattr(torch.cuda, "get_device_name", lambda number: "T4" if number == 1 else "A100")
        patch.setattr(torch.cuda, "get_device_capability", lambda number: (7, 5) if number == 1 else (8, 0))
        assert doctor(3)["detail"] == (
            "2 × A100 (ran and compiled a kernel), 1 × T4 (ran and compiled a kernel; it has no bfloat16)"
        )
        assert len(compiled) == 2
        patch.setattr(torch, "compile", lambda function: failing("Failed to find C compiler"))
        check = doctor()
    assert (check["ok"], "needs a C compiler" in check["detail"]) == (False, True)
