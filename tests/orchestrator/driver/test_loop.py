import json
import socket
import time
from dataclasses import asdict

import numpy as np
import pytest

from orchestrator.records import lease
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.origin import Origin
from orchestrator.records.storage import Records
from orchestrator.search.summary import status
from orchestrator.store import open_store
from orchestrator.worker.protocol import JobUpdate
from tests.samples import DIVERGING, picture, tiny_document, tiny_sweep
from tests.waiting import wait_for
from trainables.errors import InputError
from trainables.training.trainer import Trainer

ONE = {"trials": 1, "objective": "val/loss"}
RESCUED = tiny_sweep(models={"jem": json.loads(json.dumps(asdict(DIVERGING)))}, search=ONE)
ON_EACH_STORE = pytest.mark.parametrize("store", ["folder", pytest.param("s3", marks=pytest.mark.slow)], indirect=True)


@pytest.fixture
def folder(tmp_path):
    return open_store(str(tmp_path / "other"))


def story(store, sweep="tiny"):
    """All of a sweep's outcome that does not depend on the clock or on how it was broken up."""
    trials = Records(store, sweep).read_trials().values()
    return [(t.id, t.state, t.params, t.weights.sha256, t.restarts, [e.metrics for e in t.epochs]) for t in trials]


@ON_EACH_STORE
def test_a_sweep_ends_with_tested_winners_and_shrunken_losers(drive, store):
    seen = drive(tiny_sweep(), store)
    assert (seen["state"], list(seen["best"])) == ("finished", ["cnn", "jem"])
    for line in seen["trials"]:
        won = line["id"] in seen["best"].values()
        files = [key.split("/")[-1] for key in store.keys(f"tiny/trials/{line['id']}/checkpoints")]
        assert ("test/ood/nines/logpx/auroc" in line["metrics"]) == ("training.safetensors" in files) == won
        assert won or files == ["checkpoint.json", "model.safetensors"]
        own = "logpx" if line["model"] == "jem" else "msp"
        assert line["metrics"]["val/ood/auroc"] == line["metrics"][f"val/ood/nines/{own}/auroc"]
    assert {key.split(".")[-1] for key in store.keys("tiny")} == {"json", "safetensors", "png", "npz", "log", "gz"}
    store.delete("tiny/summary.json")
    assert status(Records(store, "tiny"))["trials"] == seen["trials"]


@ON_EACH_STORE
def test_a_stopped_sweep_goes_on_to_the_very_same_result(drive, finished, store, folder):
    def stop_after_the_restart(driver, job, update):
        if driver.trials[job.task.trial].restarts and not driver.stopping:
            lease.order(job.records, job.lease, lease.STOP)
            wait_for(lambda: driver.stopping)
            time.sleep(0.3)  # for the worker to see it too
        return update

    stopped = drive(RESCUED, store, stop_after_the_restart)
    assert (stopped["state"], stopped["trials"][0]["state"]) == ("stopped", "stopped")
    assert sum("back to" in line and "slope_penalty 0 → 1" in line for line in stopped["said"]) == 1
    assert drive(RESCUED, store)["trials"][0]["effective"]["slope_penalty"] == 1
    finished(RESCUED, folder)
    assert story(store) == story(folder)


def test_a_worker_that_dies_between_saving_and_reporting_loses_nothing(drive, finished, tmp_path, folder):
    def die(driver, job, update):
        first_attempt = job.task.kind == "train" and job.attempt == 1 and update.checkpoint
        return JobUpdate(done=True, error="died") if first_attempt and update.done == (job.task.number == 0) else update

    drive(tiny_sweep(), crashed := open_store(str(tmp_path / "crashed")), die)
    finished(tiny_sweep(), folder)
    assert story(crashed) == story(folder)


@pytest.mark.parametrize(
    "file", ["model.safetensors", pytest.param("training.safetensors", marks=pytest.mark.slow), "checkpoint.json"]
)
def test_a_damaged_checkpoint_is_passed_over_for_the_one_before(drive, finished, tmp_path, folder, file, caplog):
    sweep = tiny_sweep(models={"cnn": {"method": "classifier", "epochs": 4, "epoch_steps": 4}}, search=ONE)

    def damage(driver, job, update):
        if job.task.kind != "train" or job.attempt > 1 or len(driver.trials["cnn-000"].epochs) < 2:
            return update
        checkpoints = Checkpoints(job.records, "cnn-000")
        key = checkpoints.key(checkpoints.names()[0], file)
        job.records.store.write(key, job.records.store.read(key)[:-9])
        return JobUpdate(done=True, error="died")

    drive(sweep, damaged := open_store(str(tmp_path / "damaged")), damage)
    finished(sweep, folder)
    assert story(damaged) == story(folder)
    assert "Going further back" in caplog.text


@pytest.mark.slow
def test_a_sweep_grows_by_trials_models_and_test_only_sets(drive, finished, folder, tmp_path):
    finished(tiny_sweep(), folder)
    before = story(folder)
    np.save(tmp_path / "blobs.npy", np.stack([picture(seed) for seed in range(10)]))
    document = tiny_document()
    seen = drive(
        tiny_sweep(
            models=document["models"] | {"big": {"method": "classifier", "epochs": 1, "data": {"size": 12}}},
            ood=document["ood"] | {"blobs": {"path": str(tmp_path / "blobs.npy"), "use": "test"}},
            search=document["search"] | {"trials": 3},
        ),
        folder,
    )
    assert len(seen["trials"]) == 9
    assert all(trial in story(folder) for trial in before)
    for line in seen["trials"]:
        assert ("test/ood/blobs/msp/auroc" in line["metrics"]) == (line["id"] in seen["best"].values())
        assert "val/ood/blobs/msp/auroc" not in line["metrics"]


def test_other_settings_other_data_and_a_newer_format_are_refused(drive, folder, tmp_path):
    images, path = np.stack([picture(seed, 8) for seed in range(30)]), str(tmp_path / "a.npz")
    np.savez(path, images=images, labels=np.arange(30) % 2)
    sections = {"data": {"path": path}, "ood": {}, "search": ONE}
    drive(tiny_sweep(**sections), folder)
    with pytest.raises(InputError, match="seed: was 0, is now 1"):
        drive(tiny_sweep(seed=1, **sections), folder)
    np.savez(path, images=images, labels=np.arange(1, 31) % 2)
    with pytest.raises(InputError, match="images or labels of data have changed"):
        drive(tiny_sweep(**sections), folder)
    folder.write("tiny/sweep.json", json.dumps(json.loads(folder.read("tiny/sweep.json")) | {"format": 99}).encode())
    with pytest.raises(InputError, match="format 99, which is newer"):
        status(Records(folder, "tiny"))


def test_halving_stops_poor_trials(drive, folder):
    model = {
        "method": "classifier",
        "epochs": 3,
        "epoch_steps": 6,
        "warmup": 0,
        "lr": {"min": 1e-6, "max": 1e-2, "log": True},
    }
    search = {"trials": 8, "sampler": "random", "halving": {"after": 1}}
    seen = drive(tiny_sweep(models={"cnn": model}, search=ONE | search), folder)
    assert {line["epoch"] for line in seen["trials"] if line["state"] == "pruned"} in ({1}, {2}, {1, 2})


@pytest.mark.slow
def test_a_model_that_diverges_does_not_end_the_sweep_but_no_usable_trial_fails_it(drive, folder):
    hopeless = {"method": "classifier", "lr": 1e30, "warmup": 0}
    alone = drive(tiny_sweep(models={"bad": hopeless}), folder)
    assert alone["state"] == "failed"
    assert "no usable trial (2 diverged). bad-000: runaway" in alone["reason"]
    both = drive(tiny_sweep(models={"bad": hopeless, "good": {"method": "classifier", "epochs": 1}}), folder)
    assert (both["state"], list(both["best"])) == ("finished", ["good"])


@pytest.mark.parametrize(
    ("error", "attempts", "said"), [(InputError("hopeless"), 1, "hopeless"), (ValueError("odd"), 3, "odd")]
)
def test_a_trial_that_keeps_failing_is_given_up(drive, folder, monkeypatch, error, attempts, said):
    def fail(*_):
        raise error

    monkeypatch.setattr(Trainer, "stretch", fail)
    assert said in drive(tiny_sweep(search=ONE), folder)["reason"]
    assert {(t.state, t.attempts) for t in Records(folder, "tiny").read_trials().values()} == {("failed", attempts)}


def test_a_trial_records_who_ran_it_where_and_since_when(drive, folder):
    submitter, before = Origin("submitter", "abc123"), time.time()
    drive(tiny_sweep(models={"cnn": {"method": "classifier", "epochs": 1}}, search=ONE), folder, origin=submitter)
    trial = Records(folder, "tiny").read_trials()["cnn-000"]
    assert (trial.origin, trial.host, trial.device) == (submitter, socket.gethostname(), "cpu")
    assert before < trial.started < trial.epochs[0].time
