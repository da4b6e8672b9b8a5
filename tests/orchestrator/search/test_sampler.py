import math
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

from orchestrator.search.ranking import ranked
from orchestrator.search.sampler import propose
from search_spaces.ranges import Space
from tests.orchestrator.search.test_scheduler import searched_to_the_end
from tests.samples import trial
from trainables.training.progress import Restart

RESTART = Restart("runaway", "seen", 50, 0, 0, {}, False)
MODEL = {"method": "jem", "lr": {"min": 1e-4, "max": 1, "log": True}, "sgld": {"step_size": {"min": 1, "max": 2}}}
SPACE = Space.parse(MODEL, "jem")


def place(params):
    """In the unit square."""
    return 1 + math.log10(params["lr"]) / 4, params["sgld.step_size"] - 1


def search(outcome, budget, seed, in_flight=1):
    trials = []
    for number in range(budget):
        known = len(trials) - in_flight + 1
        seen = [one if one.number < known else replace(one, state="running", epochs=[]) for one in trials]
        params = propose(SPACE, seen, budget, seed, "jem", number)
        trials.append(replace(outcome(number, *place(params)), params=params))
    return np.array([place(one.params) for one in trials])


def test_proposals_keep_to_their_ranges_and_types_and_repeat_with_their_seed():
    raw = {
        "method": "jem",
        "network": {"name": "wrn", "depth": {"min": 10, "max": 28}, "norm": {"values": ["none", "batch"]}},
        "slope_penalty": {"min": 0, "max": 1},
        "sgld": {"steps": {"min": 2, "max": 40, "log": True}, "clip": {"values": [None, 0.1]}},
    }
    space, trials = Space.parse(raw, "jem"), []
    for number in range(12):
        params = propose(space, trials, 12, 0, "jem", number)
        assert params == propose(space, trials, 12, 0, "jem", number)
        assert space.settings(params).network.depth in (10, 16, 22, 28)
        assert 0 < params["slope_penalty"] < 1
        trials.append(trial(number, [number % 5], params=params, state=["finished", "pruned", "failed"][number % 3]))
    assert len({str(one.params) for one in trials}) == 12


def test_a_dozen_trials_with_four_in_flight_are_guided():
    def outcome(number, x, y):
        return trial(number, [-math.dist((x, y), (0.25, 0.75))])

    late = np.concatenate([search(outcome, 12, seed, in_flight=4)[6:] for seed in range(30)])
    random = np.random.default_rng(0).random((10_000, 2))
    assert (
        np.linalg.norm(late - (0.25, 0.75), axis=1).mean() < 0.8 * np.linalg.norm(random - (0.25, 0.75), axis=1).mean()
    )


def test_the_search_learns_to_stay_clear_of_divergence():
    """Two fifths of the space diverge, and the best settings lie near its edge."""

    def outcome(number, x, y):
        return trial(number, state="diverged") if x > 0.6 else trial(number, [-math.dist((x, y), (0.5, 0.5))])

    late = np.concatenate([search(outcome, 40, seed)[20:] for seed in range(20)])
    assert (late[:, 0] > 0.6).mean() <= 2 / 3 * 0.4


def test_the_search_prefers_settings_that_need_no_rescue():
    def outcome(number, x, y):
        return trial(number, [y], restarts=[RESTART], work=14) if x > 0.5 else trial(number, [y])

    late = np.concatenate([search(outcome, 24, seed)[12:] for seed in range(15)])
    assert (late[:, 0] > 0.5).mean() < 0.3


def test_a_grid_is_covered_once_and_random_search_ignores_results():
    raw = {"method": "jem", "lr": {"min": 1e-4, "max": 1, "log": True}, "sgld": {"steps": {"min": 2, "max": 4}}}
    points = [one.params for one in searched_to_the_end(raw, "grid", lambda params: 0.5)]
    assert sorted((round(math.log10(p["lr"]), 6), p["sgld.steps"]) for p in points) == list(
        product(range(-4, 1), (2, 3, 4))
    )
    assert len({p["sgld.steps"] for p in points[:4]}) == 3
    history = [trial(n, [n], params=propose(SPACE, [], 8, 0, "jem", n)) for n in range(7)]
    assert propose(SPACE, history, 8, 0, "jem", 7, "random") == propose(SPACE, [], 8, 0, "jem", 7, "random")
    assert propose(SPACE, history, 8, 0, "jem", 7) != propose(SPACE, [], 8, 0, "jem", 7)


def test_one_at_a_time_finds_the_best_of_a_separable_objective():
    trials = searched_to_the_end(MODEL, "one_at_a_time", lambda params: -math.dist(place(params), (0.25, 1)))
    assert len(trials) == 9
    assert np.allclose(place(ranked(trials)[0].params), (0.25, 1))


def test_a_long_search_still_knows_its_best_and_where_it_diverged():
    def outcome(number, x, y):
        return trial(number, state="diverged") if x > 0.6 else trial(number, [-math.dist((x, y), (0.3, 0.5))])

    drawn = [{"lr": 10 ** (4 * x - 4), "sgld.step_size": 1 + y} for x, y in np.random.default_rng(0).random((1000, 2))]
    trials = [replace(outcome(number, *place(params)), params=params) for number, params in enumerate(drawn)]
    late = [place(propose(SPACE, trials, 2000, 0, "jem", number)) for number in range(1000, 1010)]
    assert np.median(np.linalg.norm(np.array(late) - (0.3, 0.5), axis=1)) < 0.1


@pytest.mark.parametrize("sampler", ["tpe", "random"])
@pytest.mark.parametrize(
    ("ranges", "size"),
    [
        ({"batch_size": {"values": [8, 12]}}, 2),
        ({"network": {"name": "wrn", "depth": {"min": 10, "max": 22}, "norm": {"values": ["none", "batch"]}}}, 6),
        ({"sgld": {"steps": {"min": 1, "max": 4, "log": True}, "clip": {"values": [None, 0.1]}}}, 8),
    ],
)
def test_no_point_is_proposed_twice_while_a_small_space_has_untried_ones(sampler, ranges, size):
    space = Space.parse({"method": "jem", **ranges}, "jem")
    for seed in range(5):
        trials = []
        for number in range(size + 1):
            params = propose(space, trials, size + 1, seed, "jem", number, sampler)
            state = ["finished", "running", "failed"][number % 3]
            trials.append(trial(number, [-number], params=params, state=state))
        points = [str(one.params) for one in trials]
        assert len(set(points[:size])) == len(set(points)) == size


def test_the_search_keeps_to_where_the_requirements_are_met():
    """The score rises with x, but past the middle a requirement is missed."""

    def outcome(constrained, number, x, y):
        ended = trial(number, [x])
        ended.epochs[0].unmet = max(0.0, x - 0.5) if constrained else 0.0
        return ended

    free, bound = (
        np.concatenate([search(partial(outcome, constrained), 20, seed)[10:, 0] for seed in range(4)])
        for constrained in (False, True)
    )
    assert np.median(bound) < 0.55 < 0.75 < np.median(free)
