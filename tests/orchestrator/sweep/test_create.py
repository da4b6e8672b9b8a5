"""The record with which a sweep begins or goes on."""

from dataclasses import replace

import pytest

from orchestrator.records.storage import Records
from orchestrator.sweep.check import remarks
from orchestrator.sweep.pilots import from_pilots
from search_spaces.loading import load_sweep
from tests.samples import tiny_document, tiny_sweep
from trainables.errors import InputError
from trainables.training.progress import Restart


def test_a_pilots_winner_is_tried_first_as_nearly_as_the_ranges_allow(drive, sweeps):
    pilot = drive(tiny_sweep(name="pilot"), sweeps)
    won = next(trial["params"] for trial in pilot["trials"] if trial["id"] == pilot["best"]["jem"])
    model = tiny_document()["models"]["jem"] | {"start_from": "pilot/jem", "data": {"size": 12}}
    model["sgld"]["steps"] = {"values": [9, 4]}
    first, second = drive(tiny_sweep(models={"big": model}), sweeps)["trials"]
    assert first["params"] == won | {"sgld.steps": 4}
    assert second["params"]["sgld.noise"] != won["sgld.noise"]
    with pytest.raises(InputError, match=r"start_from: .*Did you mean 'jem'"):
        drive(tiny_sweep(name="other", models={"big": model | {"start_from": "pilot/jam"}}), sweeps)


def test_a_trial_brings_what_its_rescue_changed_and_what_was_clipped_is_said(drive, sweeps):
    jem = tiny_document()["models"]["jem"] | {"epochs": 1, "epoch_steps": 2}
    drive(tiny_sweep(name="pilot", models={"jem": jem}, ood={}, search={"trials": 1}), sweeps)
    pilot = Records(sweeps, "pilot")
    rescue = Restart("runaway", "seen", 1, 0, 0, {"slope_penalty": (0, 1.0), "sgld.steps": (2, 30)}, False)
    pilot.write_trial(replace(pilot.read_trial("jem-000"), restarts=[rescue]))
    models = {"jem": jem | {"start_from": "pilot/jem-000"}, "cnn": {"method": "classifier", "start_from": "pilot/jem"}}
    said = []
    found, _ = from_pilots(Records(sweeps, "tiny"), tiny_sweep(models=models), None, said.append)
    assert (found["jem"]["slope_penalty"], found["jem"]["sgld.steps"], found["cnn"]) == (1, 3, {})
    assert "Clipped to the ranges: sgld.steps 30 → 3." in said[0]


def test_a_preset_extends_the_sweep_of_its_name_and_otherwise_yields_to_it():
    for typed, trials in (("search.trials=1", load_sweep("demo").file.search.trials), ("models.cnn.epochs=1", 1)):
        stored = load_sweep("demo", ["search.trials=1", typed])
        assert load_sweep("demo", [], {"demo": stored}.get).file.search.trials == trials
    assert load_sweep("demo", ["name=new"], {"demo": stored}.get).models["cnn"] == load_sweep("demo").models["cnn"]


def test_check_counts_small_data_to_warn_of_a_long_warm_up():
    assert "longer than the training of 10" in remarks(tiny_sweep(), None)[0]
    assert remarks(tiny_sweep(models={"cnn": {"method": "classifier", "epochs": 10}}), None) == []
