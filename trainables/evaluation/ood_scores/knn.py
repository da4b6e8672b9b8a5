"""`knn`: nearest neighbours among the training features."""

import math

import numpy as np

from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.linear_algebra import AXES, principal_axes, unit_length

NEIGHBOURS = 50


class Knn(OodScore):
    """The distance to the k-th nearest training image, with all features at unit length (Sun et al. 2022)."""

    keeps_features = True
    weight_in_combined = 1.0

    def fit(self, train: Representations) -> None:
        features = unit_length(train.features)
        _, self.axes = principal_axes(features.T @ features, AXES)
        self.bank = features @ self.axes
        self.k = min(NEIGHBOURS, math.ceil(len(features) / 20))

    def score(self, images: Representations) -> np.ndarray:
        cosines = unit_length(images.features) @ self.axes @ self.bank.T
        cosines.partition(-self.k, axis=1)
        return -np.sqrt((2 - 2 * cosines[:, -self.k]).clip(min=0))
