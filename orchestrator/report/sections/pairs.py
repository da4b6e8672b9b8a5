"""Which classifier and JEM are like for like, so that a difference between them comes from the method alone."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Table, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import LEADING, Entry, cell_of
from orchestrator.report.results import Results
from orchestrator.report.settings import settings_in_effect
from orchestrator.report.words import listed, spelt

ASPECTS = {"network": ("network", "init"), "data size": ("data",), "augmentation": ("augment",)}  # with their keys
ALIKE = "network, data size, augmentation and number of steps"


class Pair(NamedTuple):
    """A JEM and a classifier."""

    jem: Entry
    classifier: Entry
    unlike: list[str]  # in what they differ


@section("pairs", "Like for like")
def pairs(results: Results) -> Iterator[Block]:
    if not results.comparison.models:
        return
    found = _pairs(results)
    yield Verdict(" ".join(_in_words(results.comparison, found)), "Like for like.")
    metrics = {key: name for key, name in results.comparison.headline.items() if key in ("auroc", "ece", LEADING)}
    rows = [
        [jem.name, other.name, listed(unlike) or "nothing", *(_difference(jem, other, key) for key in metrics)]
        for jem, other, unlike in found
    ]
    note = f"Each figure is the JEM’s minus the classifier’s. A pair is like for like if it has the same {ALIKE}."
    header = ["JEM", "classifier", "they differ in", *metrics.values()]
    yield Table("pairs", header, rows, "Each JEM against each classifier", note)


def _pairs(results: Results) -> list[Pair]:
    models = results.comparison.models
    jems = [model for model in models if model.method == "jem"]
    classifiers = [model for kind in ("classifier", "control") for model in models if model.method == kind]
    setups = {model: _setup(results.record, model.trials[0]) for model in (*jems, *classifiers)}
    return [
        Pair(jem, other, [aspect for aspect, own in setups[jem].items() if own != setups[other][aspect]])
        for jem, other in product(jems, classifiers)
    ]


def _setup(record: SweepRecord, winner: Trial) -> dict[str, Any]:
    """What a fair comparison holds equal. The keys that only a JEM has are no part of it."""
    values, settings = settings_in_effect(record, winner), record.effective_settings_of(winner)
    images = record.overview.get("splits", {}).get("train", {}).get("images", 0) * values["data.fraction"]
    return {
        aspect: {key: value for key, value in values.items() if key.partition(".")[0] in keys}
        for aspect, keys in ASPECTS.items()
    } | {"number of steps": settings.epochs * settings.steps(round(images))}


def _in_words(comparison: ModelComparison, found: list[Pair]) -> Iterator[str]:
    for jem in (model for model in comparison.models if model.method == "jem"):
        own = sorted((pair for pair in found if pair.jem is jem), key=lambda pair: len(pair.unlike))
        for _, other, _ in (pair for pair in own if not pair.unlike):
            is_unsaid = other.method == "control" and other.name != "control"
            name = f"{other.name}, the control," if is_unsaid else other.name
            yield f"{name} and {jem.name} are a like-for-like pair, with the same {ALIKE}."
            if "auroc" in jem.estimates:
                lead = jem.estimates["auroc"] - other.estimates["auroc"]
                yield f"In AUROC, {jem.name} minus {other.name} is {spelt(lead)}."
        if not own:
            yield f"No classifier was tested, so {jem.name} has no like-for-like pair."
        elif own[0].unlike:
            nearest = f"the nearest, {own[0].classifier.name}, differs in its {listed(own[0].unlike)}"
            yield f"No classifier is like for like with {jem.name}: {nearest}."


def _difference(one: Entry, other: Entry, metric: str) -> object:
    is_shared = metric in one.estimates and metric in other.estimates
    return cell_of(one.estimates[metric] - other.estimates[metric]) if is_shared else None
