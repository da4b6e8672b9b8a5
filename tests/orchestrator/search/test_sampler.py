import math
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import optuna
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from orchestrator.search.cube import Cube
from orchestrator.search.history import History
from orchestrator.search.ranking import ranked
from orchestrator.search.sampler import next_params, try_out_sampler
from orchestrator.search.state import SearchState
from orchestrator.sweep.pilots import guiding
from tests.orchestrator.search.test_scheduler import record_of, searched_to_the_end
from tests.samples import tiny_sweep, trial
from trainables.errors import InputError
from trainables.training.progress import Restart

RESTART = Restart("runaway", "seen", 50, 0, 0, {}, False)
MODEL = {"method": "jem", "lr": {"min": 1e-4, "max": 1, "log": True}, "sgld": {"step_size": {"min": 1, "max": 2}}}
LEARNING = pytest.mark.parametrize("sampler", ["gp", "tpe"])
QMC = "optuna.samplers:QMCSampler"


def small_population(seed):
    return optuna.samplers.NSGAIISampler(population_size=5, seed=seed)


class WithNumPy(optuna.samplers.RandomSampler):
    def sample_independent(self, *arguments):
        return np.array(super().sample_independent(*arguments))[()]


def record_for(model=MODEL, seed=0, **search):
    return record_of(tiny_sweep(models={"jem": model}, seed=seed, search={"objective": "val/auroc"} | search))


def propose(record, trials, number=None):
    state = SearchState(record, "jem")
    for one in trials:
        state.put(one)
    state.next_number = number or state.next_number
    return next_params(state)


def place(params):
    """In the unit square."""
    return 1 + math.log10(params["lr"]) / 4, params["sgld.step_size"] - 1


def searched(outcome, budget, seed, in_flight=1, model=MODEL, pilots=(), **search):
    record = replace(record_for(model, seed, trials=budget, **search), pilots=dict(pilots))
    state, trials = SearchState(record, "jem"), []
    for number in range(budget):
        if number >= in_flight:
            state.put(trials[number - in_flight])
        params = next_params(state)
        trials.append(replace(outcome(number, *place(params)), params=params))
        state.put(replace(trials[-1], state="running", epochs=[]))
    return trials


def search(*arguments, **keys):
    return np.array([place(one.params) for one in searched(*arguments, **keys)])


def near(x, y):
    return lambda number, *at: trial(number, [-math.dist(at, (x, y))])


@pytest.mark.parametrize("sampler", ["gp", "tpe", QMC])
def test_proposals_keep_to_their_ranges_and_types_and_repeat_with_their_seed(sampler):
    raw = {
        "method": "jem",
        "network": {"name": "wrn", "depth": {"min": 10, "max": 28}, "norm": {"values": ["none", "batch"]}},
        "slope_penalty": {"min": 0, "max": 1},
        "sgld": {"steps": {"min": 2, "max": 40, "log": True}, "clip": {"values": [None, 0.1]}},
    }
    record, trials = record_for(raw, sampler=sampler), []
    space = record.sweep.models["jem"].space
    for number in range(12):
        params = propose(record, trials)
        assert params == propose(record, trials)
        assert space.settings(params).network.depth in (10, 16, 22, 28)
        assert space.holds(params)
        trials.append(trial(number, [number % 5], params=params, state=["finished", "pruned", "failed"][number % 3]))
    assert len({str(one.params) for one in trials}) == 12


@LEARNING
def test_a_dozen_trials_with_four_in_flight_are_guided(sampler):
    late = np.concatenate([search(near(0.25, 0.75), 12, seed, 4, sampler=sampler)[6:] for seed in range(10)])
    random = np.random.default_rng(0).random((10_000, 2))
    assert (
        np.linalg.norm(late - (0.25, 0.75), axis=1).mean() < 0.8 * np.linalg.norm(random - (0.25, 0.75), axis=1).mean()
    )


@LEARNING
def test_the_search_learns_to_stay_clear_of_divergence(sampler):
    """Two fifths of the space diverge, and the best settings lie near its edge."""

    def outcome(number, x, y):
        return trial(number, state="diverged") if x > 0.6 else trial(number, [-math.dist((x, y), (0.5, 0.5))])

    late = np.concatenate([search(outcome, 40, seed, sampler=sampler)[20:] for seed in range(4)])
    assert (late[:, 0] > 0.6).mean() <= 2 / 3 * 0.4


def test_the_search_does_not_keep_exploring_where_trials_fail():
    def outcome(number, x, y):
        return trial(number, state="failed") if x > 0.6 else near(0.3, 0.5)(number, x, y)

    assert (np.concatenate([search(outcome, 16, seed)[8:] for seed in range(3)])[:, 0] > 0.6).mean() < 0.25


def test_tpe_prefers_settings_that_need_no_rescue():
    def outcome(number, x, y):
        return trial(number, [y], restarts=[RESTART], work=14) if x > 0.5 else trial(number, [y])

    late = np.concatenate([search(outcome, 24, seed, sampler="tpe")[12:] for seed in range(5)])
    assert (late[:, 0] > 0.5).mean() < 0.3


def test_a_grid_is_covered_once_and_random_search_ignores_results():
    raw = {"method": "jem", "lr": {"min": 1e-4, "max": 1, "log": True}, "sgld": {"steps": {"min": 2, "max": 4}}}
    points = [one.params for one in searched_to_the_end(raw, "grid", lambda params: 0.5)]
    assert sorted((round(math.log10(p["lr"]), 6), p["sgld.steps"]) for p in points) == list(
        product(range(-4, 1), (2, 3, 4))
    )
    assert len({p["sgld.steps"] for p in points[:4]}) == 3
    assert (search(near(0, 0), 8, 0, sampler="random") == search(near(1, 1), 8, 0, sampler="random")).all()
    assert (search(near(0, 0), 8, 0) != search(near(1, 1), 8, 0)).any()


def test_one_at_a_time_finds_the_best_of_a_separable_objective():
    trials = searched_to_the_end(MODEL, "one_at_a_time", lambda params: -math.dist(place(params), (0.25, 1)))
    assert len(trials) == 9
    assert np.allclose(place(ranked(trials)[0].params), (0.25, 1))


@LEARNING
def test_a_long_search_still_knows_its_best_and_where_it_diverged(sampler):
    def outcome(number, x, y):
        return trial(number, state="diverged") if x > 0.6 else trial(number, [-math.dist((x, y), (0.3, 0.5))])

    places = np.random.default_rng(0).random((1000, 2)).tolist()
    drawn = [{"lr": 10 ** (4 * x - 4), "sgld.step_size": 1 + y} for x, y in places]
    trials = [replace(outcome(number, *place(params)), params=params) for number, params in enumerate(drawn)]
    late = [place(propose(record_for(sampler=sampler, trials=2000), trials, number)) for number in range(1000, 1007)]
    assert np.median(np.linalg.norm(np.array(late) - (0.3, 0.5), axis=1)) < 0.1


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
@pytest.mark.parametrize(
    ("ranges", "size"),
    [
        ({"batch_size": {"values": [8, 12]}}, 2),
        ({"optimizer": {"values": ["adam", "sgd"]}}, 2),
        ({"network": {"name": "wrn", "depth": {"min": 10, "max": 22}, "norm": {"values": ["none", "batch"]}}}, 6),
        ({"sgld": {"steps": {"min": 1, "max": 4, "log": True}, "clip": {"values": [None, 0.1]}}}, 8),
    ],
)
def test_no_point_is_proposed_twice_while_a_small_space_has_untried_ones(sampler, ranges, size):
    for seed in range(2):
        record, trials = record_for({"method": "jem", **ranges}, seed, sampler=sampler, trials=size + 1), []
        for number in range(size + 1):
            params = propose(record, trials)
            state = ["finished", "running", "failed"][number % 3]
            trials.append(trial(number, [-number], params=params, state=state))
        points = [str(one.params) for one in trials]
        assert len(set(points[:size])) == len(set(points)) == size


@LEARNING
def test_the_search_keeps_to_where_the_requirements_are_met(sampler):
    """The score rises with x, but past the middle a requirement is missed."""

    def outcome(constrained, number, x, y):
        ended = trial(number, [x])
        ended.epochs[0].unmet = max(0.0, x - 0.5) if constrained else 0.0
        return ended

    free, bound = (
        np.concatenate([search(partial(outcome, constrained), 20, seed, sampler=sampler)[10:, 0] for seed in range(2)])
        for constrained in (False, True)
    )
    assert np.median(bound) < 0.55 < 0.75 < np.median(free)


def test_the_first_trial_has_the_recipes_values_or_else_the_middle():
    sgld = {"steps": {"min": 1, "max": 40}, "step_size": {"min": 4, "max": 8}}
    first = propose(record_for({"method": "jem", "recipe": "jem++", "lr": MODEL["lr"], "sgld": sgld}), [])
    assert first == {"lr": 0.1, "sgld.steps": 10, "sgld.step_size": 6}


def test_a_running_trial_guides_once_it_has_reached_a_rung():
    def next_x(scores):
        points = [{"lr": lr, "sgld.step_size": 1.5} for lr in (1e-4, 1e-3, 0.1, 1.0)]
        running = [trial(n, [s, s], state="running", params=points[n]) for n, s in enumerate(scores)]
        return np.mean([place(propose(record_for(seed=seed), running))[0] for seed in range(4)])

    assert next_x([4, 3, 2, 1]) < 0.3 < 0.7 < next_x([1, 2, 3, 4])


def test_a_trial_that_lacks_a_later_objectives_metric_does_not_count_as_diverged():
    history = History(record_for().sweep.models["jem"].space)
    for number, state in enumerate(["finished", "diverged"]):
        history.rank(trial(number, [None], state=state, kept=10))
    assert [one.state for one in history.guiding()] == ["diverged"]


def pilot_of(outcome):
    """Thirty random trials, at a smaller size."""
    record = record_for(MODEL | {"data": {"size": 4}})
    trials = searched(outcome, 30, 0, sampler="random")
    return {"jem": guiding(record.sweep.models["jem"].space, record, "jem", trials)}


def test_a_pilots_diverged_trials_are_not_tried_again():
    def outcome(number, x, y):
        return trial(number, state="diverged") if x > 0.5 else trial(number, [0.9])

    pilots = pilot_of(outcome)
    first = np.concatenate([search(outcome, 2, seed, 2, pilots=pilots) for seed in range(12)])
    assert (first[:, 0] > 0.5).mean() < 0.25


def test_a_pilots_listed_sections_and_idle_settings_are_those_of_this_search():
    model = {"method": "jem", "network": {"values": ["wrn-10-2", "convnet"]}, "scores": {"values": [[], ["knn"]]}}
    record = record_for(model | {"optimizer": {"values": ["adam", "sgd"]}, "momentum": {"min": 0.5, "max": 0.9}})
    space = record.sweep.models["jem"].space
    points = [{"network": name, "scores": ["knn"], "optimizer": "adam"} for name in ("wrn-10-2", "convnet", "wrn-16-1")]
    pilot = guiding(space, record, "jem", [trial(n, [n], params=point) for n, point in enumerate(points)])
    assert [one.params for one in pilot[:2]] == [point | {"momentum": 0.7} for point in points[:2]]
    assert Cube(space).places([one.params for one in pilot])[:, :2].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_a_misleading_pilot_is_left_aside():
    pilots = pilot_of(near(0.9, 0.9))
    tried = np.array([search(near(0.2, 0.2), 10, seed, pilots=pilots) for seed in range(4)])
    distances = np.linalg.norm(tried - (0.2, 0.2), axis=2)
    assert np.median(distances[:, 0]) > 0.7
    assert np.median(distances.min(axis=1)) < 0.15


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_a_list_of_metrics_is_searched_along_its_front(sampler):
    """The metrics pull apart in x, and both want y high."""

    def outcome(number, x, y):
        ended = trial(number, [2 * y])
        ended.epochs[0].metrics = {"val/auroc": x + 2 * y, "val/ece": x - 2 * y}
        return ended

    objective = ["val/auroc", "val/ece"]
    late = np.concatenate([search(outcome, 20, seed, sampler=sampler, objective=objective)[8:] for seed in range(2)])
    assert np.median(late[:, 1]) > 0.75
    assert late[:, 0].min() < 0.3 < 0.7 < late[:, 0].max()


def test_a_named_sampler_that_keeps_notes_in_its_study_finds_them_again(monkeypatch):
    sobol = search(near(0, 0), 7, 0, sampler=QMC)[1:, 1]
    assert len({*(8 * sobol).round(6)} & {*range(8)}) == 6
    monkeypatch.setattr("orchestrator.search.studies.imported", lambda reference: small_population)
    genetic = search(near(0, 0), 20, 0, sampler="own:small_population")
    assert len(set(genetic[:, 0])) < 20  # children have their parents' values


@pytest.mark.parametrize("sampler", [WithNumPy, optuna.samplers.BruteForceSampler])
def test_a_named_sampler_may_give_numpys_numbers_or_run_out_of_points(sampler, monkeypatch):
    monkeypatch.setattr("orchestrator.search.studies.imported", lambda reference: sampler)
    record, trials = record_for({"method": "jem", "warmup": {"min": 1, "max": 2}}, sampler="own:Sampler"), []
    for number in range(3):
        trials.append(trial(number, [number], params=propose(record, trials)))
    assert {repr(one.params["warmup"]) for one in trials} == {"1", "2"}


def test_a_first_value_that_does_not_fit_its_setting_is_refused():
    with pytest.raises(InputError, match=r"models\.jem\.warmup should be a valid integer"):
        tiny_sweep(models={"jem": {"method": "jem", "warmup": {"min": 1, "max": 9, "usual": 2.5}}})


@pytest.mark.parametrize(
    ("sampler", "said"),
    [
        ("gaussian", "cannot be 'gaussian'"),
        ("optuna.samplers:Nothing", "Cannot import optuna.samplers:Nothing"),
        ("optuna.pruners:NopPruner", "must be a class of Optuna samplers"),
        ("optuna.samplers:GridSampler", "cannot search jem .*search_space"),
    ],
)
def test_a_sampler_that_cannot_propose_is_refused_before_any_training(sampler, said):
    with pytest.raises(InputError, match=said):
        try_out_sampler(record_for(sampler=sampler))


def test_a_proposal_takes_one_thread_and_leaves_the_others_as_they_were(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, cholesky = set(), np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda matrix: seen.update(threads()) or cholesky(matrix))
    with threadpool_limits(2, "blas"):
        searched(lambda number, *_: trial(number, [0.5 + number / 10]), 3, seed=0)
        assert (seen, threads()) == ({1}, {2})
