"""The replay behind `benchmarks/search.py`."""

from functools import partial

import numpy as np
import pytest
from optuna.samplers import TPESampler

from benchmarks.searching.progress import Progress
from benchmarks.searching.replay import Jemsweep, Setup, replay
from benchmarks.searching.stock import Stock
from benchmarks.searching.table import HELD_OUT, Table


@pytest.fixture(scope="module")
def table():
    return Table("digits")


@pytest.mark.parametrize("searcher", [Jemsweep, partial(Stock, sampler=TPESampler)])
def test_a_replay_meets_no_training_twice_and_pays_only_for_what_it_trains(table, searcher):
    outcome = replay(searcher, Setup(table, seed=0, trials=12, in_flight=4))
    assert len({pick.number for pick in outcome.picks}) == 12
    assert min(trial.epoch for trial in outcome.trials) < 10 == outcome.winner.epoch
    assert outcome.compute < sum(pick.whole.seconds for pick in outcome.picks) / table.whole_training


def test_a_search_goes_by_nothing_that_is_held_out_and_by_no_budget(table):
    def picked(on, trials):
        return [pick.number for pick in replay(Jemsweep, Setup(on, 1, trials, 4)).picks]

    blind = Table("digits")
    for epoch in (epoch for one in blind.recordings for trial in one.moments for epoch in trial.epochs):
        epoch.metrics = {name: value for name, value in epoch.metrics.items() if not name.startswith(HELD_OUT)}
    assert picked(blind, 8) == picked(table, 12)[:8]


def test_the_compute_that_is_needed_lies_between_two_budgets_or_is_all_that_was_spent():
    compute, quality = np.array([[2.0], [8.0]]), np.array([[0.5], [0.7]])
    assert [Progress((4, 16), compute, quality, target).needed() for target in (0.4, 0.6, 0.8)] == pytest.approx(
        [2, 4, 8]
    )
