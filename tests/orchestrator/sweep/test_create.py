"""The record with which a sweep begins or goes on."""

import numpy as np
import pytest

from orchestrator.records.sweep import sweep_for
from search_spaces.loading import PRESETS, load_sweep
from tests.samples import picture, tiny_document, tiny_sweep
from trainables.errors import InputError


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


def test_a_sweep_that_began_under_an_earlier_preset_goes_on_under_it(drive, sweeps):
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(30)]), labels=np.arange(30) % 2)
    overrides = ["data.path=a.npz", "data.size=8", "search.trials=1", "models.jem=null", "models.cnn.epochs=1"]
    earlier = load_sweep(
        str(PRESETS["xray"].parent / "earlier/1/xray.yaml"),
        [*overrides, "search.objective={val/auroc: 1, val/ece: -0.1}"],
    )
    assert sweep_for("xray", overrides, sweeps).document != earlier.document
    drive(earlier, sweeps)
    assert sweep_for("xray", overrides, sweeps).document == earlier.document
