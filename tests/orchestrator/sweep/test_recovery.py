"""Records that are damaged or gone."""

import shutil
from unittest.mock import Mock

import pytest

from orchestrator.records.storage import DamagedRecord, Records
from orchestrator.remote import launch
from orchestrator.search import ranking
from tests.samples import tiny_sweep

CNN = {"method": "classifier", "epochs": 1, "epoch_steps": 4, "warmup": 0, "lr": {"min": 1e-4, "max": 1e-2}}
SWEEP = tiny_sweep(models={"cnn": CNN}, ood={}, search={"trials": 2, "objective": "val/loss"})


@pytest.fixture
def records(finished, sweeps):
    finished(SWEEP, sweeps)
    return Records(sweeps, "tiny")


def cut(records, key):
    records.store.write(key, records.store.read(key)[:40])


def test_damaged_trials_are_left_out_and_then_rebuilt_with_no_training(drive, records, caplog):
    record, before = records.read_sweep(), records.read_trials()
    won = record.winners["cnn"]
    (lost,) = before.keys() - {won}
    records.store.write(records.key("trials", f"{won} copy", "trial.json"), b"stray")
    cut(records, records.trial_key(lost))
    assert list(records.read_trials()) == [won]
    assert f"{lost}/trial.json is damaged" in caplog.text

    records.write_trial(before[lost])
    records.store.delete(records.trial_key(won))
    assert ranking.winners(record, records.read_trials().values()) == {}
    assert f"{won}/trial.json is missing. Put it back, or let `jemsweep resume" in records.lost_winners(record)["cnn"]

    cut(records, records.trial_key(lost))
    assert drive(SWEEP, records.store)["best"] == {"cnn": won}
    for name, trial in records.read_trials().items():
        assert (trial.params, trial.weights, trial.epochs) == (
            before[name].params,
            before[name].weights,
            before[name].epochs,
        )
        assert (trial.state, trial.tested) == (before[name].state, before[name].tested)


def test_a_winner_that_cannot_be_rebuilt_is_replaced_only_on_request(drive, records):
    won = records.read_sweep().winners["cnn"]
    shutil.rmtree(records.store.address(records.key("trials", won)))
    with pytest.raises(DamagedRecord, match=f"{won} is the winner of cnn.*--winner auto"):
        drive(SWEEP, records.store)
    seen = drive(SWEEP, records.store, winners=("auto",))
    assert [line["id"] for line in seen["trials"]] == [seen["best"]["cnn"]] != [won]


def test_damaged_predictions_are_made_again_and_a_damaged_sweep_names_its_remedy(drive, records):
    keys = [key for key in records.store.keys("tiny") if key.endswith(".npz")]
    for key in keys:
        cut(records, key)
    drive(SWEEP, records.store)
    assert [len(records.store.read(key)) > 1000 for key in keys] == [True, True]

    cut(records, records.key("sweep.json"))
    with pytest.raises(DamagedRecord, match=r"sweep\.json is damaged.*jemsweep delete tiny"):
        records.read_sweep()
    records.store.delete(records.key("sweep.json"))
    with pytest.raises(DamagedRecord, match=r"sweep\.json is missing, but there are trials"):
        launch.run(SWEEP.document, (), records.store, Mock())
    assert [key for key in records.store.keys("tiny") if "/table-" in key]
