"""OOD scores of the bare pixels: mean brightness, PCA and robust PCA."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.data.decoding.pixels import fitted

SIZE = 32  # px, to which larger images are shrunk
COMPONENTS = 5
PCA_IMAGES = 1000


@dataclass(frozen=True)
class Subspace:
    """The mean and the leading principal axes of a set of flat images."""

    mean: np.ndarray
    axes: np.ndarray  # (components, pixels)

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Self:
        mean = pixels.mean(axis=0)
        return cls(mean, np.linalg.svd(pixels - mean, full_matrices=False)[2][:COMPONENTS])

    def score(self, pixels: np.ndarray) -> np.ndarray:
        """The negated reconstruction error."""
        centred = pixels - self.mean
        return -np.square(centred - centred @ self.axes.T @ self.axes).mean(axis=1)


def pursuit(matrix: np.ndarray, tolerance: float = 1e-4) -> tuple[np.ndarray, np.ndarray]:
    """A matrix as a low-rank part plus a sparse one.

    This is principal component pursuit (Candès et al. 2011), solved by inexact augmented Lagrange multipliers.
    """
    sparse, multiplier, low_rank = (np.zeros_like(matrix) for _ in range(3))
    size = np.linalg.norm(matrix)
    if not size:
        return low_rank, sparse
    weight, penalty = 1 / np.sqrt(max(matrix.shape)), 1.25 / size
    for _ in range(200):
        left, spectrum, right = np.linalg.svd(matrix - sparse + multiplier / penalty, full_matrices=False)
        low_rank = left * (spectrum - 1 / penalty).clip(min=0) @ right
        rest = matrix - low_rank + multiplier / penalty
        sparse = np.sign(rest) * (np.abs(rest) - weight / penalty).clip(min=0)
        residual = matrix - low_rank - sparse
        if np.linalg.norm(residual) < tolerance * size:
            break
        multiplier, penalty = multiplier + penalty * residual, 1.5 * penalty
    return low_rank, sparse


def flat(images: ImageSet) -> np.ndarray:
    """(images, pixels) in [0, 1]."""
    channels, size, _ = images.shape
    if size <= SIZE:
        return images.take(slice(None)).reshape(len(images), -1) / 255
    pictures = (np.moveaxis(images.take(slice(row, row + 1))[0], 0, 2) / 255 for row in range(len(images)))
    return np.stack([fitted(picture, SIZE, channels).ravel() for picture in pictures]) / 255


def detectors(train: ImageSet) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Scores of flat images, each higher for a more familiar one."""
    pixels = flat(train.some(PCA_IMAGES))
    usual = np.median(pixels.mean(axis=1))
    return {
        "brightness": lambda images: -np.abs(images.mean(axis=1) - usual),
        "pca": Subspace.fit(pixels).score,
        "robust_pca": Subspace.fit(pursuit(pixels)[0]).score,
    }
