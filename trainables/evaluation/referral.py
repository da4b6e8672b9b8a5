"""What review buys: the model's error on the images that are left, as more of them are passed to a person."""

import numpy as np

from trainables.evaluation.table import PredictionTable
from trainables.evaluation.weights import ratio
from trainables.tasks import UNKNOWN


def error_curve(table: PredictionTable, suspicion: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The share of the images that are passed on, from 0 upwards, and the share of wrong answers among the rest.

    The most suspect go first, which are the least confident unless `suspicion` says otherwise. Equally suspect images
    are in no order, so each counts with their mean error.
    """
    images = len(table)
    log_p = table.predictions.log_probabilities.reshape(images, -1, table.task.logit_shape[-1])
    labels = table.ground_truth.labels.reshape(images, -1)
    if suspicion is None:
        suspicion = -np.exp(log_p.max(axis=2)).mean(axis=1)
    asked = labels != UNKNOWN
    wrong = asked & (log_p.argmax(axis=2) != labels)

    _, tie_of, sizes = np.unique(suspicion, return_inverse=True, return_counts=True)

    def among_the_rest(marks: np.ndarray) -> np.ndarray:
        return np.repeat(np.bincount(tie_of, marks.sum(axis=1)) / sizes, sizes).cumsum()[::-1]

    return np.arange(images) / images, ratio(among_the_rest(wrong), among_the_rest(asked))
