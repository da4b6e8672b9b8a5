"""Made-up tables of predictions."""

import numpy as np
from scipy.special import log_softmax

from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import GroundTruth, PredictionTable


def log_probabilities(logits):
    """For absent and present."""
    return log_softmax(np.stack([np.zeros_like(logits), logits], axis=-1), axis=-1)


def table_of(labels, logits, patients=None, **groups):
    """Of two classes, the second positive, if `labels` has one dimension, and of several findings if it has two."""
    patients = np.arange(len(labels)) if patients is None else patients
    truth = GroundTruth(labels, patients, groups=groups, positive=1 if labels.ndim == 1 else None)
    return PredictionTable(truth, Predictions(log_probabilities(logits), {}))


def findings_table(seed=0, images=300):
    """Three findings, the last of them rare, with tied scores, unknown labels, and several images to a patient."""
    random = np.random.default_rng(seed)
    labels = (random.random((images, 3)) < [0.5, 0.3, 0.04]).astype(np.int8)
    labels[:2] = [[1], [0]]
    logits = (1.5 * labels + random.normal(-1, 1, labels.shape)).round(1)
    labels[2:][random.random((images - 2, 3)) < 0.15] = -1
    sex = random.choice(["F", "M", ""], images, p=[0.45, 0.45, 0.1])
    return table_of(labels, logits, random.integers(0, images // 2, images), sex=sex)
