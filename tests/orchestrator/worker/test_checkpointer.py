"""A worker's checkpoints, when the store is slow or the worker was replaced."""

import threading
import time

import pytest
import torch

from orchestrator.inputs.loading import load_inputs
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.store.base import StoreError
from orchestrator.store.folder import FolderStore
from orchestrator.worker import train
from orchestrator.worker.protocol import JobUpdate
from tests.samples import tiny_document, tiny_sweep

CNN = tiny_document()["models"]["cnn"]


def test_what_a_replaced_worker_still_saves_harms_nothing(drive, sweeps):
    sweep, zombies = tiny_sweep(models={"cnn": CNN | {"epochs": 9}}, search={"trials": 1}), []

    def lose_it(driver, job, update):
        if job.task.kind == "train" and job.attempt == 1:
            zombies.append(train.updates(job, load_inputs(sweep), torch.device("cpu")))
            next(zombies[0])  # its host
            next(zombies[0])  # it has looked for a checkpoint, and begins to train
            return JobUpdate(done=True, error="its node was lost")
        if update.done and zombies:
            kept = set(sweeps.keys("tiny/trials/cnn-000/checkpoints"))
            assert list(zombies.pop())[-1].checkpoint
            assert kept < set(sweeps.keys("tiny/trials/cnn-000/checkpoints"))
        return update

    assert drive(sweep, sweeps, lose_it)["state"] == "finished"
    assert Records(sweeps, "tiny").read_trials()["cnn-000"].weights.checkpoint.startswith("1-2-")


@pytest.mark.slow
def test_a_slow_store_skips_checkpoints_and_does_not_hold_training_up(drive, sweeps, monkeypatch):
    sweep, upload, uploaded = (
        tiny_sweep(models={"cnn": CNN | {"epochs": 30}}, search={"trials": 1}),
        FolderStore.upload,
        [],
    )
    expected = drive(sweep, open_store("quick"))["trials"][0]["metrics"]
    monkeypatch.setattr(train, "RUNG_WAIT", 0)
    monkeypatch.setattr(
        FolderStore, "upload", lambda self, key, file: (time.sleep(0.5), upload(self, key, file), uploaded.append(key))
    )
    assert drive(sweep, sweeps)["trials"][0]["metrics"] == expected
    assert len(uploaded) < 30


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_store_that_is_moved_away_is_waited_for_and_not_begun_anew(drive, sweeps, tmp_path, comes_back):
    timeouts = {"store": 60 if comes_back else 1}
    sweep = tiny_sweep(models={"cnn": CNN | {"epochs": 4}}, search={"trials": 1}, timeouts=timeouts)
    away, moved = tmp_path / "away", []

    def move_it(driver, job, update):
        if update.checkpoint and not moved:
            moved.append(sweeps.root.rename(away))
            if comes_back:
                threading.Timer(0.5, away.rename, [sweeps.root]).start()
        return update

    if not comes_back:
        with pytest.raises(StoreError, match=r"is gone\. If the store was moved"):
            drive(sweep, sweeps, move_it)
        assert not sweeps.root.exists()
        away.rename(sweeps.root)
        sweeps.write("tiny/leases/000001.json", b"")  # its process, which is this one, would have ended
    (trial,) = drive(sweep, sweeps, move_it)["trials"]
    assert (trial["state"], trial["epoch"], away.exists()) == ("finished", 4, False)
