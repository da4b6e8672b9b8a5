"""On cards, under Ray: `doctor`, two trials on one card, and one trial on two."""

import os

import pytest
import torch

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.gpu.test_training import assert_nothing_fell_back

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("card")]

JEMS = "run tiny.yaml models.cnn=null models.jem.slope_penalty=1 models.jem.epoch_steps=200 models.jem.epochs=20 --json"


def trials_of(shell, record_property):
    trials = list(Records(open_store(str(shell.folder / "sweeps")), "tiny").read_trials().values())
    record_property("usage", [trial.usage.shown() for trial in trials])
    for trial in trials:
        assert (trial.state, trial.crashed, trial.device != "cpu") == ("finished", 0, True)
        assert trial.usage.peak_memory
        assert_nothing_fell_back(trial.usage.fast_path, trial.usage.fallbacks)
    return trials


def test_doctor_runs_and_compiles_a_kernel(shell, record_property):
    (check,) = [check for check in shell("doctor --json")["checks"] if check["check"] == "GPUs"]
    record_property("detail", check["detail"])
    assert "ran and compiled a kernel" in check["detail"]


def test_two_trials_share_one_card(shell, record_property, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
    shell(f"{JEMS} resources.gpus=0.5")
    trials = trials_of(shell, record_property)
    assert max(trial.started for trial in trials) < min(trial.epochs[-1].time for trial in trials)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_one_trial_trains_on_two_cards(shell, record_property):
    shell(f"{JEMS} models.jem.epochs=2 models.jem.network.norm=batch search.trials=1 resources.gpus=2")
    (trial,) = trials_of(shell, record_property)
    assert (trial.usage.workers, trial.best.metrics["val/auroc"] > 0.95) == (2, True)
