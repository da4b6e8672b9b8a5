"""A trial's settings and a model's objective, in words."""

import math
from typing import Any

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.words import counted, listed
from orchestrator.search.summary import comparable_settings
from search_spaces.schema import ModelSearch
from trainables.evaluation.objective import natural
from trainables.settings import Training
from trainables.settings.network import Network
from trainables.training.progress import short


def settings_of(trial: Trial) -> str:
    return " ".join(f"{key}={short(value)}" for key, value in trial.effective.items())


def settings_in_effect(record: SweepRecord, trial: Trial) -> dict[str, Any]:
    """At its best epoch, by dotted keys, without those that its method ignores."""
    ignored = tuple(f"{key}." for key in record.effective_settings_of(trial).ignored())
    values = comparable_settings(record, trial, effective=True)
    return {key: value for key, value in values.items() if not f"{key}.".startswith(ignored)}


def kind_of(settings: Training) -> str:
    """Its method. Any JEM is a `jem`, and a classifier that is trained against made-up outliers is a `control`."""
    if settings.generative:
        return "jem"
    return "control" if settings.method == "classifier" and settings.seen_alterations else settings.method


def network_of(network: Network) -> str:
    name = f"wrn-{network.depth}-{network.width}" if network.name == "wrn" else network.name
    if network.head_only:
        return f"{name}, pretrained and frozen"
    if network.frozen_stages:
        return f"{name}, pretrained, with {counted(network.frozen_stages, 'stage')} frozen"
    return f"{name}, pretrained" if network.is_backbone or network.pretrained else name


def objective_of(model: ModelSearch, of_epochs: bool = False) -> str:
    """As in `val/auroc`, or `val/auroc − 2 × val/ece, where val/accuracy ≥ 0.8`.

    A list of metrics picks trials by their balance, and epochs by its plain sum.
    """
    if model.pareto and not of_epochs:
        objective = f"the best balance on the Pareto front of {listed(list(model.objective))}"
    elif model.objective == natural(next(iter(model.objective))):
        (objective,) = model.objective
    else:
        terms = [f"{'−' if weight < 0 else '+'} {abs(weight):g} × {name}" for name, weight in model.objective.items()]
        objective = " ".join(terms).replace(" 1 × ", " ").removeprefix("+ ")
    bounds = [
        f"{name} {sign} {bound:g}"
        for name, span in model.require.items()
        for sign, bound in zip("≥≤", span, strict=True)
        if math.isfinite(bound)
    ]
    return f"{objective}, where {listed(bounds)}" if bounds else objective
