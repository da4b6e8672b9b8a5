from dataclasses import asdict, replace
from functools import cache

import pytest
import torch

from orchestrator.inputs.loading import load_inputs
from orchestrator.sweep.estimate import OVERHEAD, model_cost, sweep_cost
from tests.pretend_gpu import pretend_gpu
from tests.samples import CLASSIFIER, JEM, digits, tiny_sweep
from trainables.training import timing
from trainables.training.timing import Timing, timed

EPOCH = Timing(setup=0, epoch=10, steps=1, prediction=0, memory=1, gpu_memory=100, features=0, weights=1, checkpoint=1)
TWO = {name: {"method": "classifier", "epochs": 1, "lr": {"min": 1e-4, "max": 1e-2}} for name in ("one", "other")}


@cache
def prepared_data():
    return load_inputs(tiny_sweep(models=TWO)).first


def cost_of(measured=EPOCH, at_once=1, change=lambda prepared: prepared, **search):
    sweep = tiny_sweep(models=TWO, search={"trials": 4, "halving": False} | search)
    prepared = change(prepared_data())
    models = {name: model_cost(sweep, model, prepared, [asdict(measured)], 1) for name, model in sweep.models.items()}
    return sweep_cost(sweep, {name: cost | {"at_once": at_once} for name, cost in models.items()})


def test_each_searched_recipe_is_timed_and_counts_alike():
    model = TWO["one"] | {"method": "jem", "recipe": {"values": ["hybrid", "dat"]}}
    sweep = tiny_sweep(models={"m": model}, search={"trials": 4, "halving": False})
    ends = sweep.models["m"].space.lowest_and_highest()
    assert [(one.sgld.steps, one.lr) for one in ends] == [(5, 1e-4), (5, 1e-2), (50, 1e-4), (50, 1e-2)]
    timings = [asdict(EPOCH) | {"epoch": seconds} for seconds in (1, 4, 10, 40)]
    assert model_cost(sweep, sweep.models["m"], prepared_data(), timings, 1)["seconds"] == pytest.approx(4 * 11)


@pytest.mark.parametrize(
    ("search", "runs", "in_turn"),
    [
        ({}, 4, 1),
        ({"repeats": 2}, 6, 2),
        ({"folds": 5}, 9, 2),
        ({"repeats": 2, "folds": 5}, 11, 2),
        ({"repeats": 2, "finalists": 3, "folds": 5}, 15, 3),
    ],
)
def test_repeats_finalists_and_folds_are_counted(search, runs, in_turn):
    found = cost_of(**search)
    assert (found["models"]["one"]["runs"], found["seconds"]) == (runs, pytest.approx(OVERHEAD + 2 * runs * 10))
    assert cost_of(at_once=100, **search)["seconds"] == OVERHEAD + in_turn * 10


def test_an_external_set_is_predicted_by_the_winner_and_by_each_repeat():
    def with_external(prepared):
        return prepared.with_set("tests.elsewhere", replace(prepared.data, rows=prepared.data.rows[:100]))

    slow = replace(EPOCH, prediction=1)
    more = cost_of(slow, change=with_external, repeats=2)["seconds"] - cost_of(slow, repeats=2)["seconds"]
    assert more == pytest.approx(len(TWO) * 3 * 100)


def test_a_backbones_features_are_counted_once_for_all_its_models():
    found = cost_of(replace(EPOCH, features=1))
    once = found["models"]["one"]["features_seconds"]
    assert (found["seconds"] - cost_of()["seconds"], once > len(digits().train)) == (pytest.approx(once), True)


def test_the_tuning_of_a_first_validation_counts_as_setup(monkeypatch):
    now, tunings = [0.0], iter([1000.0])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(timing, "SECONDS", 0)
    monkeypatch.setattr(timing, "evaluate", lambda *_: now.append(now.pop() + 1 + next(tunings, 0)))
    with pretend_gpu() as device:
        found = timed(CLASSIFIER, digits(), device)
    assert (found.setup, found.prediction) == (1001, 1 / len(digits().val.images))


def test_a_checkpoint_is_as_large_on_any_number_of_workers(monkeypatch):
    monkeypatch.setattr(timing, "SECONDS", 0)
    one, four = (timed(JEM, digits(), torch.device("cpu"), workers=workers) for workers in (1, 4))
    assert one.checkpoint == four.checkpoint
