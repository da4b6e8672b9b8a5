"""Sweeps that run out of memory, and what they record of their GPUs."""

import time

import pytest
import torch

from orchestrator.records.storage import Records
from orchestrator.tune.resources import Placement, allocation_of
from orchestrator.worker import evaluate, meter, train
from tests.pretend_gpu import pretend_gpu
from tests.pretend_gpu.runtime import MEMORY, NAME, PEAK, UTILISATION
from tests.samples import tiny_sweep
from trainables.training.trainer import Trainer

CNN = {"method": "classifier", "epochs": 2, "epoch_steps": 2, "batch_size": 16}
ONE = {"trials": 1, "halving": False}


@pytest.fixture
def on_gpu(drive, sweeps, monkeypatch):
    """Runs a sweep on a quarter of the pretend GPU, placed as under Ray. Gives its status, trials and shares."""

    def on_gpu(sweep, free=MEMORY - PEAK):
        updates, shares, drivers = train.updates, [], []

        def placed(job, inputs, _):
            first = {name: {"CPU": 1, "GPU": 0.25} for name in sweep.models}
            allocation = allocation_of(Placement(drivers[-1], first).of_job(job) if drivers else first[job.task.model])
            shares.append((job.task.kind, allocation.gpus))
            return updates(job, inputs, device, allocation)

        with pretend_gpu() as device, monkeypatch.context() as patch:
            patch.setattr(train, "updates", placed)
            patch.setattr(torch.cuda, "mem_get_info", lambda *_: (free, MEMORY))
            seen = drive(sweep, sweeps, lambda driver, job, update: drivers.append(driver) or update)
        return seen, Records(sweeps, "tiny").read_trials(), shares

    return on_gpu


def short_of_memory(monkeypatch, when, error=None):
    """Training steps fail while `when(trainer)` holds."""
    stretch = Trainer.stretch

    def limited(trainer, batches):
        if when(trainer):
            raise error or torch.OutOfMemoryError("CUDA out of memory")
        return stretch(trainer, batches)

    monkeypatch.setattr(Trainer, "stretch", limited)


def test_accumulate_doubles_until_it_fits_and_training_goes_on_from_the_checkpoint(drive, sweeps, monkeypatch):
    short_of_memory(monkeypatch, lambda trainer: trainer.progress.step and len(trainer.method.images) > 4)
    seen = drive(tiny_sweep(models={"cnn": CNN}, search=ONE | {"repeats": 1}), sweeps)
    first, repeat = Records(sweeps, "tiny").read_trials().values()
    assert seen["state"] == "finished"
    assert [line.partition("accumulate ")[2] for line in seen["said"] if "out of memory" in line] == ["1 → 2", "2 → 4"]
    assert (first.work, first.attempts, first.crashed, first.effective) == (4, 3, 0, {"accumulate": 4})
    assert (repeat.state, repeat.attempts) == ("finished", 1)


def test_a_trial_that_never_fits_fails_with_advice(drive, sweeps, monkeypatch):
    short_of_memory(monkeypatch, lambda trainer: True)
    seen = drive(tiny_sweep(models={"cnn": CNN | {"batch_size": 12}}, search=ONE), sweeps)
    (trial,) = Records(sweeps, "tiny").read_trials().values()
    assert (trial.state, trial.memory_grant.accumulate) == ("failed", 4)
    assert "accumulate can rise no further" in seen["reason"]


def test_a_neighbours_victim_gets_a_larger_share_and_keeps_its_settings(on_gpu, monkeypatch):
    faults = iter([True])
    short_of_memory(monkeypatch, lambda _: next(faults, False), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling"))
    seen, trials, shares = on_gpu(tiny_sweep(models={"cnn": CNN}, search=ONE, resources={"gpus": 0.25}), free=0)
    assert (seen["state"], trials["cnn-000"].effective) == ("finished", {})
    assert shares[:3] == [("train", 0.25), ("train", 0.5), ("test", 0.5)]
    assert "cnn-000: ran out of memory, and is placed again with 0.5 of a GPU in place of 0.25" in seen["said"]


def test_a_trial_that_fills_a_gpu_alone_gets_all_of_it_and_smaller_parts(on_gpu, monkeypatch):
    short_of_memory(monkeypatch, lambda trainer: trainer.settings.accumulate == 1)
    _, trials, shares = on_gpu(tiny_sweep(models={"cnn": CNN}, search=ONE, resources={"gpus": 0.25}))
    assert (shares[1], trials["cnn-000"].effective) == (("train", 1), {"accumulate": 2})


def test_a_test_that_runs_out_of_memory_does_not_end_the_sweep(on_gpu, monkeypatch):
    test, faults = evaluate.testing, iter([True, True])

    def limited(*arguments):
        if next(faults, False):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return test(*arguments)

    monkeypatch.setattr(evaluate, "testing", limited)
    seen, trials, shares = on_gpu(tiny_sweep(models={"cnn": CNN}, search=ONE, resources={"gpus": 0.25}))
    assert (seen["state"], bool(trials["cnn-000"].tested)) == ("finished", True)
    assert [share for kind, share in shares if kind == "test"] == [0.25, 0.5, 1]


def test_a_trial_records_its_usage_and_later_jobs_are_placed_by_it(on_gpu, monkeypatch):
    monkeypatch.setattr(meter, "POLL", 0.01)
    began = time.monotonic()
    jem = CNN | {"method": "jem", "sgld": {"steps": 2, "buffer": 32}}
    _, trials, shares = on_gpu(tiny_sweep(models={"jem": jem}, search=ONE))
    trial = trials["jem-000"]
    usage = trial.usage
    assert (trial.device, usage.fast_path, usage.fallbacks) == (NAME, ("bfloat16", "CUDA graphs"), ())
    assert (usage.peak_memory, usage.utilisation) == (PEAK, pytest.approx(UTILISATION / 100))
    assert 0.25 * trial.seconds < usage.gpu_seconds < 0.25 * (time.monotonic() - began)
    assert shares[:2] == [("train", 0.25), ("test", 0.5)]  # 3 of its 16 GiB, with a context and headroom
