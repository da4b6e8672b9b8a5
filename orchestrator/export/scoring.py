"""`evaluate`: a pulled model's figures on its own images or on another labelled set, with their intervals."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from orchestrator.export.measures import measured_again
from orchestrator.export.pulled import PulledModel
from trainables.data.dataset import ImageSet, Split
from trainables.data.prepared import Prepared
from trainables.errors import InputError
from trainables.evaluation import external
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.figures import named
from trainables.evaluation.measures import values_of
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC
from trainables.evaluation.model_results import mean_ood_auroc
from trainables.evaluation.operating_points import goal_of
from trainables.evaluation.table import GroundTruth, PredictionTable
from trainables.inference.model import Model
from trainables.inference.policy import Options, Policy
from trainables.inference.predict import columns, listed
from trainables.settings.seen import seen_note, seen_sets
from trainables.tasks import UNKNOWN

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """What a user may ask of `evaluate`."""

    split: str = "test"
    data: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # from the names in `data` to the model's
    ood: Mapping[str, str] = field(default_factory=dict)  # further sets' paths, by their names
    calibrated: bool = False
    sensitivity: float | None = None
    specificity: float | None = None

    def __post_init__(self) -> None:
        if self.split not in ("val", "test"):
            raise InputError(f"split is 'val' or 'test', not {self.split!r}.")
        if self.labels and not self.data:
            raise InputError("--labels matches another set's classes to the model's. Name that set with --data.")


@dataclass(frozen=True)
class Scoring:
    """What `evaluate` has found."""

    metrics: dict[str, float]  # by their recorded names
    intervals: external.Intervals  # likewise
    images: dict[str, list[Any]]  # the columns of a table with a row for each image
    table: PredictionTable
    estimates: dict[str, Estimate]  # with no split in their names, and with classes by their numbers
    thresholds: np.ndarray
    called_from: dict[str, float]  # the same by the classes' names, where they have one
    elsewhere: bool  # whether the images are not of the model's own data

    def rows(self) -> list[Any]:
        return [list(self.images), *zip(*self.images.values(), strict=True)]


def score(pulled: PulledModel, options: ScoringOptions) -> Scoring:
    model, split, goal = pulled.model, options.split, goal_of(options.sensitivity, options.specificity)
    policy = _policy(pulled, options)  # which raises before any image is read
    moved = pulled.data.moved_to(options.data) if options.data and not options.labels else None
    scored, has_every_ood_set = _images_for(pulled, options, moved)
    evaluation = model.evaluate(scored, split, options.calibrated, goal)
    metrics, familiar = evaluation.metrics, evaluation.predictions.familiar
    # The optional measures are of the raw probabilities.
    optional = {} if options.calibrated else measured_again(model, scored.images, split, pulled.data, moved)
    metrics |= values_of(optional, split)
    if not has_every_ood_set:  # a mean over fewer sets would pass for the sweep's
        metrics.pop(f"{split}/{OOD_AUROC}", None)

    ground_truth = GroundTruth.of(replace(scored, positive=model.positive))
    results = model.results(evaluation.predictions, options.calibrated)
    estimates = results.estimates(ground_truth, goal) | optional
    for name, ood_sets in ((UNSTEERED_AUROC, scored.unsteered), (OOD_AUROC, tuple(scored.ood))):
        if mean := mean_ood_auroc(estimates, ood_sets, model.own_score):
            estimates[name] = mean
    intervals = external.intervals_of(named(estimates, model.classes, split))
    table, thresholds = PredictionTable(ground_truth, policy.thresholds.flagged(familiar)), results.thresholds(goal)
    return Scoring(
        metrics=metrics,
        intervals={name: ends for name, ends in intervals.items() if name in metrics},
        images=_truth(model, scored.images) | columns(model, policy, familiar),
        table=table,
        estimates=estimates,
        thresholds=thresholds,
        called_from={model.classes[n]: float(thresholds[n]) for n in table.reported if not np.isnan(thresholds[n])},
        elsewhere=bool(options.data) and not moved,
    )


def _policy(pulled: PulledModel, options: ScoringOptions) -> Policy:
    """As `predict` would decide. Of several classes with no positive one, it names the likeliest."""
    model = pulled.model
    asked = Options(calibrated=options.calibrated, sensitivity=options.sensitivity, specificity=options.specificity)
    if asked.target and not model.task.multilabel and model.positive is None:
        model.fitted_for(f"--{asked.target[0]}")
        asked = Options(calibrated=options.calibrated)
    policy = Policy.of(asked, model, pulled.review)
    if policy.unpromised:
        log.warning("%s", policy.unpromised)
    return policy


def _images_for(pulled: PulledModel, options: ScoringOptions, moved: Prepared | None) -> tuple[Split, bool]:
    """What to score, and whether none of the sweep's OOD sets is lost."""
    split, data = options.split, options.data
    if split == "val" and pulled.manifest.members and not data:
        log.warning("An ensemble's other members may have been trained on these validation images.")
    if data and not moved:
        scored, has_every_ood_set = pulled.other_sets.to_score(data, split, options.labels), True
    else:
        scored, has_every_ood_set = pulled.data.split(split, moved)
    added = {name: pulled.other_sets.ood(name, path) for name, path in options.ood.items()}
    own_sets = scored.ood.keys() - added
    if seen := [name for name in seen_sets(pulled.manifest.ood, pulled.model.settings) if name in own_sets]:
        log.warning(seen_note("this model", seen))
    return replace(scored, ood=scored.ood | added), has_every_ood_set


def _truth(model: Model, images: ImageSet) -> dict[str, list[Any]]:
    """With several findings, each also gets a column of its own, in which an unknown label is empty."""
    truth = model.task.truth(images.labels)
    table: dict[str, list[Any]] = {"image": list(images.names), "label": listed(model.classes, truth == 1)}
    if model.task.multilabel:
        for name, marks in zip(model.classes, truth.T.tolist(), strict=True):
            table[f"label_{name}"] = [None if mark == UNKNOWN else mark for mark in marks]
    return table
