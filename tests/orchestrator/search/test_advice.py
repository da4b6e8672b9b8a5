"""Advice is given when it holds and not otherwise, and ends in an override that the sweep takes."""

import shlex
from dataclasses import replace

import pytest

from orchestrator.records.sweep import SweepRecord
from orchestrator.search.advice import advice
from orchestrator.search.progress import progress
from search_spaces.loading import overridden
from search_spaces.schema import SweepConfig
from tests.samples import tiny_sweep, trial
from trainables.training.progress import Restart

RESTART = Restart("runaway", "a gap", 5, 0, 0, {}, False)
LR = {"min": 1e-4, "max": 1e-2, "log": True}


def record_of(search=None, **jem):
    sweep = tiny_sweep(models={"jem": {"method": "jem", "epochs": 3, "warmup": 0, **jem}}, search=search or {})
    overview = {"splits": {"train": {"images": 640}}, "groups": {}}
    empty = {"classes": (), "shapes": {}, "fingerprints": {}, "versions": {}}
    return SweepRecord(id="a", created=0, state="running", document=sweep.document, overview=overview, **empty)


def said(trials, **jem):
    record = record_of(**jem)
    found = advice(record, trials)
    for sentence in found:
        SweepConfig.parse(overridden(record.document, shlex.split(sentence.rpartition(" Try ")[2].removesuffix("."))))
    return found


def test_divergence_names_the_range_and_the_remedy():
    trials = [
        trial(n, [0.9], params={"input_noise": n % 2, "lr": lr}, restarts=[RESTART] * (lr > 2), state=state)
        for n, (lr, state) in enumerate([(1, "finished"), (2, "pruned"), (3, "finished"), (4, "diverged")])
    ]
    ranges = {"lr": {"min": 1.0, "max": 4.0}, "input_noise": {"values": [0, 1]}}
    where = "jem: 2 of 4 trials diverged, of which 1 recovered. With lr ≥ 3, 2 of 2 did; elsewhere, 0 of 2."
    assert said(trials, **ranges, slope_penalty=0) == [f"{where} slope_penalty is 0. Try models.jem.slope_penalty=1."]
    assert said(trials, **ranges) == [f"{where} Try models.jem.lr.max=1.5."]
    assert said(trials[:2], **ranges) == []
    assert "It had input_noise 0, lr 3." in said(trials[:3], **ranges)[0]


def test_a_best_epoch_that_is_always_the_last_asks_for_more():
    rising, peaked = trial(0, [0.1, 0.2, 0.3]), trial(1, [0.1, 0.4, 0.3])
    assert said([rising]) == [
        "jem: the best epoch was always the last, so it may still improve. Try models.jem.epochs=6."
    ]
    assert said([rising, peaked]) == []


@pytest.mark.parametrize(
    ("key", "span", "best_first", "ending"),
    [
        ("lr", LR, [9e-3, 3e-3, 5e-4, 2e-4], "upper end (0.009). Try models.jem.lr.max=0.03."),
        ("lr", LR, [1.1e-4, 3e-4, 5e-3, 9e-3], "lower end (0.00011). Try models.jem.lr.min=3.3e-05."),
        ("lr", LR, [1e-3, 3e-3, 2e-4, 9e-3], None),
        ("batch_size", {"values": [8, 16, 32]}, [32, 32, 16, 8], "Try 'models.jem.batch_size.values=[8,16,32,64]'."),
        ("weight_decay", {"min": 0.0, "max": 0.1}, [0.0, 0.01, 0.07, 0.09], None),  # it cannot go below 0
        ("average", {"min": 0.0, "max": 0.9}, [0.9, 0.8, 0.2, 0.1], None),  # nor this one above 1
    ],
)
def test_best_values_at_the_end_of_a_range(key, span, best_first, ending):
    trials = [trial(n, [0.9 - n / 10], params={key: value}) for n, value in enumerate(best_first)]
    assert [found[-len(ending) :] for found in said(trials, **{key: span})] == ([ending] if ending else [])


def test_a_rate_that_diverged_is_not_also_to_be_raised():
    rates = [9e-3, 3e-3, 5e-4, 2e-4]
    trials = [trial(n, [0.9 - n / 10], params={"lr": lr}, restarts=[RESTART] * (n < 2)) for n, lr in enumerate(rates)]
    (found,) = said(trials, lr=LR)
    assert found.endswith("lr.max=0.0015.")


def test_a_warm_up_longer_than_the_training_needs_no_trial():
    assert said([], warmup=30) == []
    (found,) = said([], warmup=31)
    assert "31 steps is longer than the training of 30" in found


def test_time_left_follows_the_pace_so_far():
    record = record_of({"trials": 4, "repeats": 1})
    assert progress(record, []) == {"done": 0, "planned": 5, "seconds_left": None}
    running = [trial(n, [0.5], state="running", seconds=10) for n in (1, 2)]
    trials = [trial(0, [0.5] * 3, seconds=30), *running]
    assert progress(record, trials) == {"done": 1, "planned": 5, "seconds_left": (2 + 2 + 3 + 3) * 10 / 2}
    assert progress(replace(record, cut_short=True), trials)["planned"] == 3
