"""Training a winner on, as a new sweep."""

import pytest

from orchestrator.records.sweep import Records
from orchestrator.store import open_store
from orchestrator.sweep.continue_training import continue_training
from tests.samples import tiny_document, tiny_sweep
from trainables.errors import InputError


def test_a_winner_trained_on_is_one_that_was_never_stopped(drive, sweeps):
    model, search = tiny_document()["models"]["jem"] | {"slope_penalty": 1}, {"trials": 1, "objective": "val/loss"}
    drive(tiny_sweep(models={"jem": model}, search=search), sweeps)
    drive(tiny_sweep(models={"jem": model | {"epochs": 5}}, search=search), unbroken := open_store("unbroken"))
    parent = Records(sweeps, "tiny")
    sweep, inputs = continue_training(parent, "jem", "longer", ["epochs=5"])
    assert drive(sweep, sweeps, inputs=inputs)["state"] == "finished"
    one, other = (
        records.read_trials()["jem-000"] for records in (Records(sweeps, "longer"), Records(unbroken, "tiny"))
    )
    assert (one.weights.sha256, [e.metrics for e in one.epochs]) == (
        other.weights.sha256,
        [e.metrics for e in other.epochs],
    )
    for overrides, message in (
        ([], "Ask for more"),
        (["epochs=9", "sgld.buffer=99"], "cannot change"),
        (["lr={values: [1]}"], "no range"),
    ):
        with pytest.raises(InputError, match=message):
            continue_training(parent, "jem", "refused", overrides)
    assert not sweeps.keys("refused")
