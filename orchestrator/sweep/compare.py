"""Sweeps and trials side by side: the settings that differ, the metrics, and the differences between them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from orchestrator.report.entry import Estimates, clear_sign, json_of, mean_over_runs
from orchestrator.search.headline import key_metrics
from orchestrator.store.base import Store
from orchestrator.sweep.contenders import CLASSIFYING, Contender, contenders
from trainables.data.positive import about_positive
from trainables.errors import InputError, some
from trainables.evaluation.figures import named
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC, direction
from trainables.evaluation.table import GroundTruth
from trainables.seeds import derive

MOST = 24  # models and trials in one comparison
LEAST_SHARED = 0.5  # of the smaller test set. With fewer images in common, pairing loses more than it gains


def compare(names: Sequence[tuple[Store, str]], positive: str | None = None) -> dict[str, Any]:
    """What `compare --json` prints, for these names, each with its store. `positive` overrules each sweep's own."""
    too_many = f"A comparison takes up to {MOST} models or trials. Name fewer, as SWEEP/MODEL."
    if len(names) > MOST:
        raise InputError(too_many)
    stores = {(name.partition("/")[0], store.address()) for store, name in names}
    if len(stores) > len(dict(stores)):
        raise InputError("Sweeps of one name in two stores cannot be told apart. Compare sweeps of different names.")
    seen: dict[str, Contender] = {}
    groups = [[seen.setdefault(one.name, one) for one in contenders(store, name, positive)] for store, name in names]
    everyone = list(seen.values())
    if len(everyone) > MOST:
        raise InputError(too_many)
    if len(everyone) < 2:
        raise InputError("There is nothing to compare it with. Name two sweeps or trials, as in pilot main/jem-003.")

    # A sweep's own models are compared in its report.
    across = [pair for first, second in combinations(groups, 2) for pair in product(first, second)]
    pairs = [(a, b) for a, b in combinations(everyone, 2) if not across or (a, b) in across or (b, a) in across]
    tested = [(a, b) for a, b in pairs if a.comparison.models and b.comparison.models]
    for a, b in tested:
        if _same_task(a, b) and len({a.comparison.positive, b.comparison.positive} - {None}) > 1:
            raise InputError(
                f"The positive class of {a.sweep} is {a.comparison.positive}, and that of {b.sweep} is "
                f"{b.comparison.positive}. Choose one for both with --positive."
            )
    return {
        "entries": [_entry(one) for one in everyone],
        "settings": _differing_settings(everyone),
        "metrics": _metrics(everyone),
        "differences": [row for a, b in tested if _same_task(a, b) for row in _differences(a, b)],
        "notes": list(dict.fromkeys(_notes(everyone, tested))),
    }


def _entry(one: Contender) -> dict[str, Any]:
    trials = [trial.id for entry in one.comparison.models for trial in entry.trials] or [one.trial.id]
    return {
        "name": one.name,
        "sweep": one.sweep,
        "model": one.trial.model,
        "trials": trials,
        "positive": one.results.record.positive,
    }


def _differing_settings(everyone: Sequence[Contender]) -> dict[str, dict[str, Any]]:
    """A setting differs among those that have it: a classifier's lack of a sampler is said by its method."""
    differing = {}
    for key in dict.fromkeys(key for one in everyone for key in one.settings):
        values = json.loads(json.dumps({one.name: one.settings[key] for one in everyone if key in one.settings}))
        if any(value != next(iter(values.values())) for value in values.values()):
            differing[key] = values
    return differing


def _metrics(everyone: Sequence[Contender]) -> dict[str, dict[str, dict[str, float | None]]]:
    """The test metrics with their intervals, and then each trial's own on validation data."""
    metrics: dict[str, dict[str, Any]] = {}
    for one in everyone:
        for name, estimate in one.estimates(one.entry.seed).items() if one.comparison.models else ():
            metrics.setdefault(name, {})[one.name] = json_of(estimate)
    for one in everyone:
        own, record = one.trial.best.metrics if one.trial.best else {}, one.results.record
        if not record.multilabel:
            own = about_positive(own, record.classes, record.positive)
        for name in key_metrics(own, ["val"]):
            metrics.setdefault(name, {})[one.name] = {"value": own[name], "low": None, "high": None}
    return metrics


def _differences(a: Contender, b: Contender) -> Iterator[dict[str, Any]]:
    # Two sweeps' models of one name must not share the draws for the spread of their trainings.
    seed = derive(b.name) if b.trial.model == a.trial.model else b.entry.seed
    first, second = a.estimates(a.entry.seed), b.estimates(seed)
    paired = {name for name in first.keys() & second.keys() if _same_images(a, b, name)}
    rows = None if "test/auroc" in paired else _shared_rows(a, b)
    if rows:
        truth = _truth(a).subset(rows[0])
        on_shared = _on_rows(a, rows[0], truth, a.entry.seed), _on_rows(b, rows[1], truth, seed)
        shared = on_shared[0].keys() & on_shared[1].keys()
        first |= {name: on_shared[0][name] for name in shared}
        second |= {name: on_shared[1][name] for name in shared}
        paired |= shared

    for name in (name for name in first if name in second):
        is_mean = name in (f"test/{OOD_AUROC}", f"test/{UNSTEERED_AUROC}")
        if is_mean and set(a.comparison.leading_sets) != set(b.comparison.leading_sets):
            continue
        lead = first[name] - second[name]
        better = {1: a.name, -1: b.name}.get(clear_sign(lead) * direction(name))
        yield {"a": a.name, "b": b.name, "metric": name, **json_of(lead), "paired": name in paired, "better": better}


def _same_task(a: Contender, b: Contender) -> bool:
    return (a.comparison.classes, a.comparison.multilabel) == (b.comparison.classes, b.comparison.multilabel)


def _same_images(a: Contender, b: Contender, metric: str) -> bool:
    """Whether both have this metric from the same images in the same order, and so from the same resamples."""
    kind, name, *_ = metric.split("/")
    if kind == "external":
        return _alike(a.entry.first.external[name].ground_truth, b.entry.first.external[name].ground_truth)
    one, other = _truth(a), _truth(b)
    if a.results.record.fingerprints["data"] != b.results.record.fingerprints["data"] and not _alike(one, other):
        return False
    sets = one.foreign_patients.keys() & other.foreign_patients.keys() if name == "ood" else set()
    sets = sets & set(metric.split("/")[2:-1][:1]) or sets  # one of them, or the mean over all
    patients = [(one.foreign_patients[key], other.foreign_patients[key]) for key in sets]
    return all(np.array_equal(*both) for both in [(one.patients, other.patients), *patients])


def _alike(one: GroundTruth, other: GroundTruth) -> bool:
    if one.names is None or other.names is None:
        return False
    columns = [(one.names, other.names), (one.labels, other.labels), (one.patients, other.patients)]
    return all(np.array_equal(*both) for both in columns)


def _shared_rows(a: Contender, b: Contender) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each has the test images that both have, by name and label. None if those are too few."""
    one, other = _truth(a), _truth(b)
    if one.names is None or other.names is None:
        return None
    _, here, there = np.intersect1d(one.names, other.names, return_indices=True)
    enough = len(here) >= LEAST_SHARED * min(len(one.names), len(other.names))
    return (here, there) if enough and np.array_equal(one.labels[here], other.labels[there]) else None


def _on_rows(one: Contender, rows: np.ndarray, truth: GroundTruth, seed: int) -> Estimates:
    """Its metrics on some of its test images."""
    truth = replace(truth, positive=_truth(one).positive)
    each = [run.results.estimates_on(replace(run.table.subset(rows), ground_truth=truth)) for run in one.entry.runs]
    compared = one.comparison.labels(CLASSIFYING)
    means = {name: estimate for name, estimate in mean_over_runs(each, seed).items() if name in compared}
    return named(means, one.comparison.classes, "test")


def _notes(everyone: Sequence[Contender], tested: Sequence[tuple[Contender, Contender]]) -> Iterator[str]:
    untested = [one.name for one in everyone if not one.comparison.models]
    if untested:
        yield f"Only validation metrics are known of {some(untested)}: the test set meets only winners and repeats."
    for one in everyone:
        for address, fault, whose in one.results.unreadable:
            yield f"{address} is {fault}, so the test metrics leave out {whose}. {one.results.remedy}"
        if one.results.record.state != "finished":
            yield f"The sweep {one.sweep} has not finished, so its best trials may change."
    if any(one.comparison.is_repeated for one in everyone):
        yield "A model's test metrics are the mean over its winner and repeats. The rest is the winner's own."
    for a, b in tested:
        sweeps = f"{a.sweep} and {b.sweep}"
        if not _same_task(a, b):
            yield f"{sweeps} have other classes, so no difference is given."
        elif not _same_images(a, b, "test/auroc"):
            rows = _shared_rows(a, b)
            if rows:
                yield f"{sweeps} share {len(rows[0]):,} test images. Their paired differences are on those alone."
            else:
                yield f"{sweeps} were tested on other images, which may explain a difference. It is not paired."


def _truth(one: Contender) -> GroundTruth:
    return one.entry.first.ground_truth
