"""OOD scores of a network's features: nearest neighbours, Mahalanobis distance and the residual."""

import math
from typing import Any

import numpy as np

from trainables.evaluation.ood_scores.base import OodScore, Representations

# Distances are exact along this many principal axes. What lies outside them counts by its length alone, which keeps
# scoring cheap beside a small network with thousands of features.
AXES = 256
NEIGHBOURS = 50
RESIDUAL_AXES = 64
GROUP_IMAGES = 10  # that a class, or a combination of findings, needs to have a mean of its own


class Knn(OodScore):
    """The distance to the k-th nearest training image, with all features at unit length (Sun et al. 2022)."""

    keeps_features = True

    def fit(self, train: Representations) -> None:
        features = unit_length(train.features)
        _, self.axes = principal_axes(features.T @ features, AXES)
        self.bank = features @ self.axes
        self.k = min(NEIGHBOURS, math.ceil(len(features) / 20))

    def score(self, images: Representations) -> np.ndarray:
        cosines = unit_length(images.features) @ self.axes @ self.bank.T
        cosines.partition(-self.k, axis=1)
        return -np.sqrt((2 - 2 * cosines[:, -self.k]).clip(min=0))


class Mahalanobis(OodScore):
    """The distance to the nearest class's mean under one shared covariance (Lee et al. 2018), over several layers.

    Early layers see artefacts that the last one misses, so each layer's distance is standardised on the training
    images, and they are added (Anthony and Kamnitsas 2023). Features have unit length (Müller and Hein 2025).
    """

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


class Residual(OodScore):
    """The length of the features' part outside the training features' principal subspace (Wang et al. 2022)."""

    def fit(self, train: Representations) -> None:
        images, width = train.features.shape
        self.mean = train.features.mean(axis=0)
        centred = train.features - self.mean
        _, self.axes = principal_axes(centred.T @ centred, max(1, min(RESIDUAL_AXES, width // 2, images // 4)))

    def score(self, images: Representations) -> np.ndarray:
        centred = images.features - self.mean
        centred -= centred @ self.axes @ self.axes.T
        return -np.sqrt(_squared_lengths(centred))


def unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.sqrt(_squared_lengths(features)).clip(min=1e-12)[:, None]


def principal_axes(scatter: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's largest eigenvalues, and their eigenvectors as columns."""
    # All are computed: LAPACK's search for only some fails where many are equal, as with fewer images than features.
    values, vectors = np.linalg.eigh(scatter)
    return values[-most:], vectors[:, -most:].copy()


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


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _squared_lengths(rows)[:, None] + _squared_lengths(others) - 2 * rows @ others.T
