"""The manual's loops, in a sweep."""

import json
import time
from pathlib import Path

import pytest

from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.sweep.continue_training import continue_training
from orchestrator.worker.protocol import JobUpdate
from search_spaces.loading import load_sweep
from tests.manual import examples_in
from tests.orchestrator.driver.test_loop import story
from trainables.errors import InputError

FEW = ["data.classes=[0,1,2]", "ood.nines.classes=[9]", "models.lit=null"]


@pytest.fixture
def manual(jemsweep, tmp_path):
    with examples_in(tmp_path):
        yield lambda *overrides: load_sweep("loops.yaml", [*FEW, *overrides])


def test_the_plain_loop_is_searched_debugged_pulled_and_trained_on(manual, drive, sweeps, jemsweep):
    seen = drive(manual("models.paper=null", "models.plain.epochs=2"), sweeps)
    (winner,) = [trial for trial in seen["trials"] if trial["id"] == seen["best"]["plain"]]
    assert winner["params"].keys() == {"options.lr", "options.width"}
    assert winner["metrics"]["test/ood/nines/knn/auroc"] > 0.8

    assert "evaluate best --allow-code" in jemsweep("status loops")
    assert "evaluate best --allow-code" in jemsweep("pull loops --model plain --to best")
    assert "jemsweep: plain:build. " in jemsweep("evaluate best", status=2)
    recorded = {key: value for key, value in winner["metrics"].items() if key.startswith("test/")}
    assert jemsweep("evaluate best --allow-code --json")["metrics"] == pytest.approx(recorded, abs=1e-6)
    assert "lr" not in json.loads(Path("best/model.json").read_text())["settings"]

    debugged = jemsweep(f"debug loops --trial {winner['id']} --json")
    assert debugged["epochs"][-1]["metrics"]["val/loss"] == winner["metrics"]["val/loss"]

    (loser,) = {"plain-000", "plain-001"} - {winner["id"]}
    sweep, inputs = continue_training(Records(sweeps, "loops"), None, "on", ["epochs=3", "options.lr=0.001"], loser)
    assert drive(sweep, sweeps, inputs=inputs)["trials"][0]["epoch"] == 3


@pytest.mark.slow
def test_the_jem_is_rescued_and_survives_a_crash_and_a_stop(manual, drive, sweeps):
    changes = ("epochs=3", "options={lr: 0.2, steps: 1, step_size: 8.0}", "guard.ladder=[{scale: {lr: 0.01}}]")
    sweep = manual("models.plain=null", *(f"models.paper.{change}" for change in changes))

    def crash_then_stop(driver, job, update):
        rescued = update.checkpoint and update.checkpoint.progress.restarts
        if job.task.kind == "train" and job.attempt == 1 and rescued and update.checkpoint.best:
            return JobUpdate(done=True, error="died")
        if job.task.kind == "train" and job.attempt == 2:
            driver.lease.order(lease.STOP)
            time.sleep(0.2)
        return update

    broken = open_store("broken")
    assert drive(sweep, broken, crash_then_stop)["state"] == "stopped"
    drive(sweep, broken)
    (trial,) = drive(sweep, sweeps)["trials"]
    assert story(broken, "loops") == story(sweeps, "loops")
    assert (trial["state"], trial["restarts"]) == ("finished", 1)
    assert trial["metrics"]["test/ood/auroc"] == trial["metrics"]["test/ood/nines/logpx/auroc"]


def test_a_loops_error_fails_its_trial_and_shows_its_line(manual, drive, sweeps, jemsweep):
    (trial,) = drive(manual("models.plain=null", "models.paper.options={lr: 0.1, steps: 1}"), sweeps)["trials"]
    assert trial["state"] == "failed"
    assert "KeyError: 'step_size' (paper.py, line" in trial["reason"]
    assert 'samples = sample(model, buffer, options["steps"]' in jemsweep("logs loops")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("resources.workers=2", "cannot train on several workers"),
        ("lr=0.1", "lr does not apply to a loop. If yours reads it, put it under options"),
        ("method=jem", "stands in the place of `method`"),
        ("model=resnet18", "model names a function of yours as MODULE:NAME"),
        ("guard.ladder=[{scale: {widht: 2}}]", "scales widht, which is no number .* Did you mean 'width'"),
    ],
)
def test_wrong_settings_are_refused(manual, override, words):
    with pytest.raises(InputError, match=words):
        manual(f"models.plain.{override}")
