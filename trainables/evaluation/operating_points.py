"""Operating points: the probability from which a class is called, for a wanted sensitivity or specificity."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from trainables.errors import InputError
from trainables.tasks import task_of

Target = Literal["sensitivity", "specificity"]

USUAL: tuple[tuple[Target, float], ...] = (
    ("sensitivity", 0.9),
    ("sensitivity", 0.95),
    ("specificity", 0.9),
    ("specificity", 0.95),
)
CALLED_FROM = "called from"  # among a finding's operating points, the one that `predict` takes unless it is told
# A factor on the odds, so that the image that sets a threshold stays on its side of it on any device.
ROUNDING = 1.0001


class Goal(NamedTuple):
    """What each class's threshold is set to reach."""

    target: Target
    share: float


USUAL_GOAL = Goal("sensitivity", 0.9)


def goal_of(sensitivity: float | None = None, specificity: float | None = None) -> Goal:
    """From the user's two options, of which one may be given."""
    if sensitivity is not None and specificity is not None:
        raise InputError("One threshold cannot be set for both: give --sensitivity or --specificity.")
    goal = USUAL_GOAL if sensitivity is None else Goal("sensitivity", sensitivity)
    goal = goal if specificity is None else Goal("specificity", specificity)
    if not 0 < goal.share <= 1:
        raise InputError(f"--{goal.target} is {goal.share}. Give a share between 0 and 1, such as 0.9.")
    return goal


def threshold_text(threshold: float) -> str:
    """With as many digits as it takes to call the same images, by staying well within `ROUNDING`.

    >>> threshold_text(0.5), threshold_text(0.0021345678), threshold_text(0.99987654321)
    ('0.5', '0.0021346', '0.999876543')
    """
    slack = (ROUNDING - 1) / 4 * abs(threshold * (1 - threshold))
    texts = (f"{threshold:.{digits}g}" for digits in range(1, 18))
    return next((text for text in texts if abs(float(text) - threshold) <= slack), "")


def threshold_for(probabilities: np.ndarray, truth: np.ndarray, target: Target, share: float) -> float:
    """The threshold that reaches this share on new images like these, or NaN if none of these counts towards it.

    A new image is as likely to fall into each of the n + 1 gaps among n others, so it takes ⌈share × (n + 1)⌉ of them
    (split conformal prediction). With fewer than `fewest_for`, it takes them all, which promises only n / (n + 1).
    `truth` is 1 where the class is present, 0 where it is absent and -1 where that is unknown.
    """
    counted = np.sort(probabilities[truth == (1 if target == "sensitivity" else 0)])
    if not len(counted):
        return math.nan
    needed = min(max(1, math.ceil(share * (len(counted) + 1) - 1e-9)), len(counted))
    if target == "sensitivity":
        return _with_odds_times(counted[-needed], 1 / ROUNDING)
    return math.nextafter(_with_odds_times(counted[needed - 1], ROUNDING), math.inf)


def thresholds_for(log_probabilities: np.ndarray, labels: np.ndarray, target: Target, share: float) -> np.ndarray:
    """One for each class against the rest, or for each finding."""
    task = task_of(log_probabilities)
    columns = zip(task.probabilities(log_probabilities).T, task.truth(labels).T, strict=True)
    return np.array([threshold_for(probabilities, truth, target, share) for probabilities, truth in columns])


def fewest_for(share: float) -> float:
    """How many held-out images it takes to promise this share."""
    return math.ceil(share / (1 - share) - 1e-9) if share < 1 else math.inf


def counts_for(truth: np.ndarray, target: Target) -> np.ndarray:
    """(classes,): how many images set each class's threshold."""
    return (truth == (target == "sensitivity")).sum(axis=0)


def finding_thresholds(log_probabilities: np.ndarray, labels: np.ndarray, sensitivity: float | None) -> np.ndarray:
    """From which `predict` calls each finding unless it is told otherwise. A half, where nothing sets one."""
    if sensitivity is None:
        return np.full(labels.shape[1], 0.5)
    return np.nan_to_num(thresholds_for(log_probabilities, labels, "sensitivity", sensitivity), nan=0.5)


def usual_points(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    positive: int | None,
    sensitivity: float | None,
) -> dict[str, dict[str, float]]:
    """By class, the thresholds that people most often ask for, with names such as "sensitivity 0.9".

    One that cannot be promised is left out. `sensitivity` is that at which findings are called.
    """
    task, named = task_of(log_probabilities), {}
    if task.multilabel:
        named[CALLED_FROM] = finding_thresholds(log_probabilities, labels, sensitivity)
    for target, share in USUAL:
        promised = counts_for(task.truth(labels), target) >= fewest_for(share)
        thresholds = thresholds_for(log_probabilities, labels, target, share)
        named[f"{target} {share}"] = np.where(promised, thresholds, np.nan)
    return {
        classes[number]: {name: float(each[number]) for name, each in named.items() if not np.isnan(each[number])}
        for number in task.reported(positive)
    }


def _with_odds_times(probability: float, factor: float) -> float:
    return float(probability * factor / (1 - probability + probability * factor))
