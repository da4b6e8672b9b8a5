"""Whole sweeps in which each trial draws its recipe."""

from pathlib import Path

import pytest

from orchestrator.records.lookup import sweep_for
from orchestrator.records.storage import Records
from orchestrator.search.revisions import fitting
from orchestrator.sweep.pilots import from_pilots
from orchestrator.tracking import contents
from tests.samples import tiny_sweep

pytestmark = pytest.mark.slow

JEM = {
    "method": "jem",
    "recipe": {"values": ["hybrid", "sada"]},
    "epochs": 1,
    "epoch_steps": 2,
    "batch_size": 16,
    "momentum": {"values": [0.5, 0.7, 0.9]},
    "sgld": {"steps": 1, "chains": 8, "buffer": 64},
}
SEARCH = {"trials": 4, "objective": "val/loss", "halving": False}
EVERY = [{"recipe": "hybrid"}, *({"recipe": "sada", "momentum": value} for value in (0.5, 0.7, 0.9))]


def sweep_with(model=JEM, name="tiny", **search):
    return tiny_sweep(name=name, models={"jem": model}, ood={}, search=SEARCH | search)


@pytest.mark.parametrize("search", [{}, {"sampler": "random"}, {"sampler": "grid"}, {"sampler": "one_at_a_time"}])
def test_no_sampler_trains_the_same_twice(search, drive, sweeps):
    tried = [trial["params"] for trial in drive(sweep_with(**search), sweeps)["trials"]]
    assert all(params in EVERY for params in tried)
    assert len(set(map(repr, tried))) == len(tried) >= 2


def test_a_trial_is_known_by_its_recipe_wherever_it_goes(drive, sweeps, jemsweep):
    drive(sweep_with(JEM | {"try": [{"recipe": "dat"}]}, sampler="grid", trials=9, repeats=1), sweeps, report=True)
    seen = drive(sweep_for("tiny", ["models.jem.recipe.values=[hybrid,sada,plain]"], sweeps), sweeps)
    records = Records(sweeps, "tiny")
    record, trials = records.read_sweep(), records.read_trials()
    searched = [trial for trial in trials.values() if trial.searched]
    assert sorted(trial.params["recipe"] for trial in searched) == ["dat", "hybrid", "plain", "sada", "sada", "sada"]
    assert len(fitting(record, searched)) == 5

    winner = trials[seen["best"]["jem"]]
    recipe = winner.params["recipe"]
    assert record.settings_of(trials[f"{winner.id}-r1"]) == record.settings_of(winner)
    assert contents.params(record, winner)["recipe"] == recipe
    jemsweep("pull tiny --to best")
    assert f"by the recipe `{recipe}`" in Path("best/jem/MODEL_CARD.md").read_text()

    for trial in (trial for trial in searched if trial.params in EVERY):
        later = sweep_with(JEM | {"start_from": f"tiny/{trial.id}"}, name="later")
        assert from_pilots(Records(sweeps, "later"), later, None)[0] == {"jem": trial.params}
