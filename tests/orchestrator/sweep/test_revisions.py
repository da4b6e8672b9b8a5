"""A started sweep that is changed, by its name alone."""

import numpy as np
import pytest

from orchestrator.records.lookup import sweep_for
from orchestrator.records.storage import Records
from tests.samples import picture, tiny_sweep
from trainables.errors import InputError
from trainables.training.trainer import Trainer

CNN = {
    "method": "classifier",
    "epochs": 2,
    "epoch_steps": 4,
    "warmup": 0,
    "lr": {"min": 1e-4, "max": 1e-2, "log": True},
}
SEARCH = {"trials": 3, "objective": "val/auroc", "halving": False}


@pytest.fixture
def steer(drive, finished, sweeps):
    """Runs the sweep `tiny`, and returns a function that runs it again with overrides."""

    def steer(*overrides, **start):
        return drive(sweep_for("tiny", overrides, sweeps), sweeps, **start)

    steer.first = finished(tiny_sweep(models={"cnn": CNN}, ood={}, search=SEARCH), sweeps)
    return steer


def stored(sweeps):
    records = Records(sweeps, "tiny")
    return records.read_sweep(), records.read_trials()


def test_ended_trials_stay_and_are_scored_under_the_new_objective(steer, sweeps):
    _, before = stored(sweeps)
    seen = steer("models.cnn.lr.max=1e-3", "models.cnn.epochs=3", "search.objective={val/loss: 1}", "search.trials=4")
    record, trials = stored(sweeps)
    for name, old in before.items():
        assert (trials[name].weights, trials[name].attempts) == (old.weights, 1)
        assert trials[name].best.score == old.best.metrics["val/loss"]
        assert record.settings_of(trials[name]).epochs == 2
    assert (trials["cnn-003"].epoch, trials["cnn-003"].params["lr"] <= 1e-3) == (3, True)
    assert seen["best"]["cnn"] == max(trials.values(), key=lambda one: one.best.score).id != steer.first["best"]["cnn"]
    assert [change.keys["models.cnn.lr.max"] for change in record.changes] == [(1e-2, 1e-3)]
    assert any("models.cnn.lr.max 0.01 → 0.001" in line for line in seen["said"])
    assert any("an earlier one" in line and "cnn-000, cnn-001, cnn-002." in line for line in seen["findings"])

    back = steer("search.objective=val/auroc")
    assert all(stored(sweeps)[1][name].best == old.best for name, old in before.items())
    assert any("Nothing new is trained" in line for line in back["said"])
    steer()
    assert stored(sweeps)[0].revision == 2
    with pytest.raises(InputError, match="seed: was 0, is now 1"):
        steer("seed=1")


def test_given_settings_and_a_new_grid_add_only_what_is_untried(steer, sweeps):
    steer("models.cnn.try=[{lr: 0.02}]")
    steer("search.sampler=grid", "models.cnn.lr={values: [0.02, 0.03]}", "search.trials=50")
    assert [trial.params["lr"] for trial in stored(sweeps)[1].values()][3:] == [0.02, 0.03]


def test_no_trial_wins_that_misses_a_requirement_unless_it_is_chosen(steer, sweeps):
    won = steer.first["best"]["cnn"]
    auroc = stored(sweeps)[1][won].best.metrics["val/auroc"]
    assert steer(f"search.require={{val/auroc: {{max: {auroc - 1e-9}}}}}")["best"]["cnn"] != won
    failed = steer("search.require={val/auroc: {min: 1.5}}")
    assert (failed["state"], failed["best"]) == ("failed", {})
    assert f"The nearest is {won}" in failed["reason"]

    chosen = steer(winners=(won,))
    assert (chosen["state"], chosen["best"]) == ("finished", {"cnn": won})
    assert any(f"the winner {won} does not meet `require`" in line for line in chosen["findings"])
    assert steer(winners=("auto",))["best"] == {}
    with pytest.raises(InputError, match="Did you mean 'cnn-00"):
        steer(winners=("cnn-0001",))


def test_an_external_set_is_added_with_no_training_and_folds_are_trials(steer, sweeps):
    np.savez("other.npz", images=np.stack([picture(seed, 8) for seed in range(30)]), labels=np.arange(30) % 3)
    won = steer.first["best"]["cnn"]
    seen = steer("tests.other=other.npz")
    assert [trial.attempts for trial in stored(sweeps)[1].values()] == [1, 1, 1]
    assert [line["id"] for line in seen["trials"] if "external/other/auroc" in line["metrics"]] == [won]

    steer("search.folds=2")
    record, trials = stored(sweeps)
    folds = [trial for trial in trials.values() if trial.fold]
    assert [(one.id, one.params, one.tests) for one in folds] == [
        (f"{won}-f{n}", trials[won].params, 0) for n in (1, 2)
    ]
    assert len(record.folds) == len({one.weights.sha256 for one in folds if one.tested}) == 2
    with pytest.raises(InputError, match=r"search\.folds: was 2, is now 3"):
        steer("search.folds=3")


def test_check_takes_a_stored_name_and_says_what_would_change(steer, jemsweep):
    assert jemsweep("check tiny search.trials=8 --json")["models"]["cnn"]["epoch_steps"] == 4
    assert "seed: was 0" in jemsweep("check tiny seed=1", status=2)
    assert "Did you mean 'tiny'?" in jemsweep("check tinny", status=2)
    assert "a recipe gives defaults" in jemsweep("check tiny models.cnn.recipe=jem++", status=2)


def test_a_model_that_was_given_up_gets_another_chance_when_its_search_changes(drive, sweeps, monkeypatch):
    def fail(*_):
        raise InputError("hopeless")

    def trials_after(*overrides):
        return len(drive(sweep_for("tiny", overrides, sweeps), sweeps)["trials"])

    monkeypatch.setattr(Trainer, "stretch", fail)
    assert len(drive(tiny_sweep(models={"cnn": CNN}, ood={}, search=SEARCH | {"trials": 20}), sweeps)["trials"]) == 3
    assert trials_after("search.trials=30") == trials_after("models.cnn.trials=40") == 3
    assert trials_after("models.cnn.lr.max=0.1") == 6
    assert trials_after("search.sampler=random") == 9
