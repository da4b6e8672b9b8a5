"""A worker's GPU, and `doctor`'s check of it, with the faults that real machines have."""

import os

import pytest
import torch

from orchestrator.records.storage import Records
from orchestrator.remote.doctor import checked
from orchestrator.remote.gpu_check import check_gpus
from orchestrator.worker import train
from orchestrator.worker.device import UnusableGpu, claim_device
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
def undone(monkeypatch, tmp_path):
    """All that `claim_device` sets in this process."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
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


@pytest.mark.parametrize(
    ("name", "stand_in", "said"),
    [
        ("torch.backends.cuda.is_built", lambda: False, "built without CUDA"),
        ("torch.cuda.init", failing("No CUDA GPUs are available"), "CUDA does not start on .*: No CUDA GPUs"),
        ("torch.ones", failing("CUDA error: device(s) is/are busy or unavailable"), "cannot run a kernel: .* busy"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_never_replaced_by_the_cpu(name, stand_in, said, monkeypatch):
    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "device_count", lambda: 0)
        patch.setattr(torch.cuda, "is_initialized", lambda: False)
        patch.setattr(name, stand_in)
        with pytest.raises(UnusableGpu, match=f"{said}.* resources.gpus=0"):
            claim_device(1, 1)
        assert "Ray offers 1, but PyTorch can use 0" in doctor()["detail"]


@pytest.mark.parametrize("kind", ["test", "baselines"])
def test_a_later_job_with_an_unusable_gpu_stops_the_sweep_until_it_is_resumed(kind, drive, sweeps, monkeypatch):
    sweep = tiny_sweep(models={"cnn": {"method": "classifier", "epochs": 1}}, ood={}, search={"trials": 1})
    updates = train.updates

    def placed(job, inputs, device):
        return train.work(job, inputs, Allocation(gpus=1)) if job.task.kind == kind else updates(job, inputs, device)

    with monkeypatch.context() as patch:
        patch.setattr(torch.backends.cuda, "is_built", lambda: False)
        patch.setattr(train, "updates", placed)
        seen = drive(sweep, sweeps)
    assert (seen["state"], "built without CUDA" in seen["reason"]) == ("failed", True)
    assert (drive(sweep, sweeps)["state"], Records(sweeps, "tiny").read_trial("cnn-000").crashed) == ("finished", 0)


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
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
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
