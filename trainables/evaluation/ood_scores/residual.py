"""`residual`: what the features' principal components miss."""

import numpy as np

from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.linear_algebra import principal_components, reconstruction_errors

COMPONENTS = 64


class Residual(OodScore):
    """The length of the features' part outside the training features' principal subspace (Wang et al. 2022)."""

    weight_in_combined = 1.0

    def fit(self, train: Representations) -> None:
        images, width = train.features.shape
        self.mean, self.axes = principal_components(train.features, max(1, min(COMPONENTS, width // 2, images // 4)))

    def score(self, images: Representations) -> np.ndarray:
        return -np.sqrt(reconstruction_errors(images.features, self.mean, self.axes))
