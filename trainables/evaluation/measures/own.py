"""The user's own metrics: functions of the labels and the probabilities, which give a number."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from trainables.errors import InputError, gist
from trainables.evaluation.bootstrap import UNBOUNDED, Estimate
from trainables.evaluation.measures.subject import Found, Subject
from trainables.evaluation.table import PredictionTable
from trainables.settings import Training
from trainables.settings.references import imported

log = logging.getLogger(__name__)


def own(subject: Subject) -> Iterator[Found]:
    """With intervals. In a resample for which a function fails, as for want of a class, it is undefined."""
    if not subject.settings.metrics:
        return
    table = subject.table(subject.images)
    labels, resamples = table.ground_truth.labels, table.ground_truth.resamples
    for name, value in own_metrics(subject.settings, table).items():
        values = np.full(resamples.counts.shape[1], math.nan)
        values[0] = value
        for number in range(1, len(values)):
            rows = np.arange(len(labels)).repeat(resamples.counts[resamples.unit_of, number].astype(int))
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                values[number] = value_of(subject.settings.own_metrics[name], labels[rows], table.probabilities[rows])
            yield {}
        yield {name: Estimate.of(values, UNBOUNDED)}


def own_metrics(settings: Training, table: PredictionTable, strict: bool = False) -> dict[str, float]:
    """Those that are defined. Unless it is `strict`, one that fails is left out, so that a test keeps all the rest."""
    if not settings.metrics or not np.isfinite(table.probabilities).all():
        return {}
    values = {}
    for name, reference in settings.own_metrics.items():
        try:
            values[name] = value_of(reference, table.ground_truth.labels, table.probabilities)
        except InputError as error:
            if strict:
                raise
            log.warning("%s", error)
    return {name: value for name, value in values.items() if math.isfinite(value)}


def value_of(reference: str, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The function gets copies, so that it cannot alter what the other metrics read."""
    function = imported(reference)
    try:
        return float(function(labels.astype(np.int64), probabilities.copy()))
    except Exception as error:  # the user's function may raise anything
        raise InputError(
            f"The metric {reference} failed ({type(error).__name__}: {gist(error)}). It gets labels of the shape "
            f"{labels.shape} and probabilities of the shape {probabilities.shape}, and must give one number, "
            "or NaN where it is undefined."
        ) from error
