"""`pca`: what the pixels' principal components miss."""

import numpy as np

from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.linear_algebra import principal_components, reconstruction_errors

COMPONENTS = 5
PCA_IMAGES = 1000


class Pca(OodScore):
    """How badly the training images' first principal components rebuild an image's pixels."""

    reads_features = False
    weight_in_combined = 2.0  # it alone speaks for the pixels

    def fit(self, train: Representations) -> None:
        self.mean, components = principal_components(train.pixels[:PCA_IMAGES].astype(np.float64), COMPONENTS)
        self.axes = components.T

    def score(self, images: Representations) -> np.ndarray:
        return -reconstruction_errors(images.pixels, self.mean, self.axes.T) / len(self.mean)
