"""`mahalanobis`: the distance from each class's Gaussian."""

from typing import Any

import numpy as np

from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.linear_algebra import AXES, principal_axes, squared_lengths, unit_length

GROUP_IMAGES = 10  # that a class, or a combination of findings, needs to have a mean of its own


class Mahalanobis(OodScore):
    """The distance to the nearest class's mean under one shared covariance (Lee et al. 2018), over several layers.

    Early layers see artefacts that the last one misses, so each layer's distance is standardised on the training
    images, and they are added (Anthony and Kamnitsas 2023). Features have unit length (Müller and Hein 2025).
    """

    weight_in_combined = 4.0  # it speaks for four layers

    def fit(self, train: Representations) -> None:
        assert train.labels is not None
        groups = _groups(train.labels)
        self.layers: dict[str, dict[str, Any]] = {}
        for name, features in train.layers.items():
            gaussians = _gaussians(unit_length(features), groups)
            distances = _distances(gaussians, unit_length(features))
            self.layers[name] = gaussians | {"usual": distances.mean(), "spread": distances.std() or 1.0}

    def score(self, images: Representations) -> np.ndarray:
        standardised = [
            (_distances(layer, unit_length(images.layers[name])) - layer["usual"]) / layer["spread"]
            for name, layer in sorted(self.layers.items())
        ]
        return -np.sum(standardised, axis=0)


def _groups(labels: np.ndarray) -> np.ndarray:
    """A number for each image's class or combination of findings, of which "none" is one. Rare ones share a number."""
    _, groups, sizes = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    return np.unique(np.where(sizes[groups] < GROUP_IMAGES, -1, groups), return_inverse=True)[1]


def _gaussians(features: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Each group's mean, and their shared covariance as its principal axes and one variance for all other axes."""
    from sklearn.covariance import ledoit_wolf

    centre = features.mean(axis=0)
    means = np.stack([features[groups == group].mean(axis=0) for group in range(groups.max() + 1)])
    covariance = ledoit_wolf(features - means[groups], assume_centered=True)[0]
    variances, axes = principal_axes(covariance, AXES)

    floor = max(1e-6 * variances.max(), 1e-12)  # a unit that never fires has no variance
    other_axes = len(covariance) - len(variances)
    other_variance = (np.trace(covariance) - variances.sum()) / other_axes if other_axes else np.inf
    return {
        "centre": centre,
        "means": means - centre,
        "axes": axes.astype(features.dtype),
        "variances": variances.clip(min=floor).astype(np.float64),
        "other_variance": np.float64(max(other_variance, floor)),
    }


def _distances(gaussians: dict[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """From each image to the nearest mean."""
    centred, means, axes = features - gaussians["centre"], gaussians["means"], gaussians["axes"]
    along, means_along = centred @ axes, means @ axes
    deviations = np.sqrt(gaussians["variances"])
    within = _squared_distances(along / deviations, means_along / deviations)
    outside = _squared_distances(centred, means) - _squared_distances(along, means_along)
    return np.sqrt((within + outside / gaussians["other_variance"]).min(axis=1).clip(min=0))


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return squared_lengths(rows)[:, None] + squared_lengths(others) - 2 * rows @ others.T
