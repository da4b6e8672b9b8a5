"""An objective that is a list of metrics: its Pareto front, its winner, and what is said and drawn of them."""

from dataclasses import replace
from random import Random

import pytest

from jemsweep import open_sweep
from orchestrator.records.sweep import SweepRecord
from orchestrator.report.results import Results
from orchestrator.report.sections.front import front as front_section
from orchestrator.search import ranking
from orchestrator.search.advice import verdicts
from orchestrator.search.front import Front
from orchestrator.search.noise import spread_of_repeats, standard_error
from orchestrator.search.scheduler import Scheduler
from tests.samples import tiny_sweep, trial
from trainables.errors import InputError

METRICS = ["val/auroc", "val/ood/auroc", "val/ece"]
OVERVIEW = {"splits": {"val": {"images": 400, "per_class": {"a": 200, "b": 200}}}, "ood": {"nines": {"val": 50}}}


def record_of(**search):
    document = tiny_sweep(models={"jem": {"method": "jem"}}, search={"objective": METRICS, **search}).document
    blank = {"id": "", "created": 0, "state": "finished", "classes": (), "shapes": {}, "fingerprints": {}}
    return SweepRecord(document=document, versions={}, overview=OVERVIEW, **blank)


def at(number, auroc, ood, ece, unmet=0.0, **fields):
    made = trial(number, [auroc + ood - ece], **fields)
    metrics = dict(zip(METRICS, (auroc, ood, ece), strict=True)) | {"val/accuracy": 0.9}
    return replace(made, epochs=[replace(made.epochs[0], metrics=metrics, unmet=unmet)])


def outcome(trials, **search):
    record = record_of(**search)
    winner = ranking.winners(record, trials).get("jem")
    assert ranking.winners(record, Scheduler(record, trials).contenders(record)).get("jem") is winner
    return [one.number for one in ranking.fronts(record, trials)["jem"]], winner and winner.number


# The first has the best sum, the third is the most balanced, and the last is dominated.
FOUR = [at(0, 0.72, 0.95, 0.05), at(1, 0.94, 0.45, 0.01), at(2, 0.85, 0.7, 0.03), at(3, 0.84, 0.69, 0.04)]


def test_the_most_balanced_trial_of_the_front_wins():
    assert outcome(FOUR) == ([0, 1, 2], 2)
    assert outcome([*FOUR, at(4, 0.5, 0.1, 0.9)]) == ([0, 1, 2], 2)
    assert outcome([*FOUR, at(4, 1, 1, 0, state="running"), at(2, 1, 1, 0, repeat=1)]) == ([0, 1, 2], 2)
    assert outcome([*FOUR, at(4, 1, 1, 0, state="pruned")]) == ([4], 4)


def test_a_metric_with_a_narrow_range_has_little_say():
    assert outcome([at(0, 0.55, 0.9, 0.005), at(1, 0.62, 0.9, 0.05), at(2, 0.8, 0.9, 0.1)]) == ([0, 1, 2], 2)
    assert outcome([at(0, 0.9, 0.9, 0.022), at(1, 0.8, 0.9, 0.021), at(2, 0.7, 0.9, 0.02)]) == ([0, 1, 2], 0)


def test_ties_go_to_the_shortfalls_sum_then_to_the_metrics_sum_and_then_to_the_id():
    assert outcome([at(0, 0.6, 0.95, 0.02), at(1, 0.9, 0.55, 0.01)]) == ([0, 1], 1)
    assert outcome([at(0, 0.9, 0.55, 0.01), at(1, 0.6, 0.95, 0.01), at(2, 0.6, 0.95, 0.01)]) == ([0, 1, 2], 1)


@pytest.mark.parametrize("flaw", [{"stalled": True}, {"unmet": 0.1}])
def test_a_flawed_trial_displaces_no_sound_one_and_does_not_stretch_the_scale(flaw):
    assert outcome([*FOUR, at(4, 1, 1, 0, **flaw)]) == ([0, 1, 2, 4], 2)
    assert outcome([*FOUR, at(4, 0.1, 1, 0.9, **flaw), at(5, 0.5, 0.5, 0.5, **flaw)]) == ([0, 1, 2, 4], 2)
    assert outcome([at(0, 1, 1, 0, **flaw)]) == ([0], 0 if "stalled" in flaw else None)


def test_finalists_come_from_the_front_and_their_mean_metrics_decide():
    trials = [*FOUR, at(2, 0.71, 0.7, 0.03, repeat=1), at(1, 0.94, 0.95, 0.01, repeat=1)]
    record = record_of(finalists=2, repeats=1)
    assert outcome(trials, finalists=2, repeats=1) == ([0, 1, 2], 1)
    assert "over 2 trainings each are jem-001 0.5000, jem-002 0.7273" in str(verdicts(record, trials))
    far_outside = [*trials[:-2], at(2, 0.1, 0.8, 0.03, repeat=1), trials[-1]]
    assert max(ranking.finalists(record, "jem", far_outside)[-1].shortfalls) == 1
    assert len(ranking.finalists(record_of(finalists=4), "jem", FOUR)) == 3


def test_a_front_that_is_kept_up_to_date_is_that_of_the_newest_records(monkeypatch):
    monkeypatch.setattr("orchestrator.search.front.AT_ONCE", 4)
    random, front, points = Random(0), Front(record_of().sweep.models["jem"].objective), {}
    for _ in range(300):
        number, (auroc, ood, ece) = random.randrange(15), (random.randrange(5) for _ in range(3))
        counts = random.random() < 0.8
        front.put(at(number, auroc, ood, ece), counts)
        points.pop(number, None)
        points |= {number: (auroc, ood, -ece)} if counts else {}
        beaten = {n for n, p in points.items() for q in points.values() if p != q and tuple(map(max, p, q)) == q}
        assert front.members.keys() == points.keys() - beaten


def test_the_noise_is_the_repeats_spread_or_what_the_number_of_images_gives():
    errors = [standard_error(record_of(), at(0, 0.5, 0.5, 0.1).best.metrics, name) for name in METRICS]
    # An AUROC of 0.5 has the variance (n + m + 1) / 12nm.
    assert errors == pytest.approx([(401 / 12 / 200**2) ** 0.5, (451 / 12 / 400 / 50) ** 0.5, 0.3 / 20])
    trials = [*FOUR, at(0, 0.74, 0.95, 0.05, repeat=1), at(0, 0.76, 0.95, 0.05, repeat=2)]
    assert spread_of_repeats(METRICS, FOUR, trials) == pytest.approx(dict(zip(METRICS, (0.02, 0, 0), strict=True)))
    said = " ".join(verdicts(record_of(), [at(0, 0.9, 0.9, 0.021), at(1, 0.95, 0.6, 0.02)]))
    assert said.count("within the noise") == said.count("range in val/ece is within the noise") == 1


def test_the_report_draws_each_pair_and_lists_the_most_balanced_first():
    _, plots, table = front_section(Results(None, record_of(), [*FOUR, at(4, 1, 0.2, 0.2, stalled=True)])).blocks
    assert plots.title == "jem: the front has 4 of 5 trials, and jem-002 won"
    assert len(plots.plots) == 3
    assert b"jem-002" in plots.plots[0].svg
    assert [(row[0], row[-3], row[-2]) for row in table.rows] == [
        ("jem-002", pytest.approx(0.5), "winner"),
        ("jem-001", 1, ""),
        ("jem-000", 1, ""),
        ("jem-004", None, "stalled"),
    ]


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ([], "search.objective lists 0 metrics"),
        ([f"val/auroc/{n}" for n in range(9)], "lists 9 metrics. Give from 1 to 8"),
        (["val/ece", "val/auroc", "val/ece"], "names val/ece more than once"),
        (["val/auroc", "test/ece"], "test data must not steer"),
        (["val/auroc", ["val/ece"]], "objective.1 should be a valid string"),
        ("val/auroc,val/ece", "Write several as a list"),
    ],
)
def test_a_bad_list_is_refused(objective, message):
    with pytest.raises(InputError, match=message):
        tiny_sweep(search={"objective": objective})


@pytest.mark.slow
def test_a_started_sweep_takes_a_list_and_leaves_it_again(finished, drive, jemsweep, sweeps):
    first = finished(tiny_sweep(), sweeps)
    assert first["front"] == {}
    search = {"trials": 2, "halving": False}
    summary = drive(tiny_sweep(search=search | {"objective": ["val/loss", "val/ood/auroc"]}), sweeps)
    for model, front in summary["front"].items():
        lines = [line for line in summary["trials"] if line["model"] == model]
        points = {line["id"]: (-line["metrics"]["val/loss"], line["metrics"]["val/ood/auroc"]) for line in lines}
        assert summary["best"][model] in front
        if not any(line["stalled"] for line in lines):
            beaten = {n for n, p in points.items() for q in points.values() if p != q and tuple(map(max, p, q)) == q}
            assert set(front) == points.keys() - beaten
    assert list(summary["front"]) == ["cnn", "jem"]
    assert open_sweep("tiny", store="sweeps").front == summary["front"]
    assert "the Pareto front of val/loss, val/ood/auroc has" in jemsweep("status tiny")
    again = drive(tiny_sweep(), sweeps)
    assert (again["front"], again["best"]) == ({}, first["best"])
