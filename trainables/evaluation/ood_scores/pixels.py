"""OOD scores of the bare pixels: mean brightness, PCA and robust PCA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.features import principal_axes

SIZE = 32  # px, to which larger images are shrunk
COMPONENTS = 5
PCA_IMAGES = 1000
BLANK_LEVELS = 2  # of 255, which compression may leave in an image of one colour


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


class Pca(OodScore):
    """How badly the training images' first principal components rebuild an image's pixels."""

    def fit(self, train: Representations) -> None:
        pixels = train.pixels[:PCA_IMAGES].astype(np.float64)  # the baseline's images, so that the two agree
        self.mean = pixels.mean(axis=0)
        centred = pixels - self.mean
        _, mixtures = principal_axes(centred @ centred.T, COMPONENTS)  # of images, which are fewer than pixels
        self.axes = np.linalg.qr(centred.T @ mixtures)[0].T

    def score(self, images: Representations) -> np.ndarray:
        return Subspace(self.mean, self.axes).score(images.pixels)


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
    size = images.shape[-1]
    if size <= SIZE:
        return images.take(slice(None)).reshape(len(images), -1) / 255
    weights, step = _shrinking(size), max(1, 2**20 // size**2)
    batches = (images.take(slice(start, start + step)) for start in range(0, len(images), step))
    shrunk = np.concatenate([np.rint(weights @ batch.astype(np.float32) @ weights.T) for batch in batches])
    return shrunk.reshape(len(images), -1).astype(np.float64) / 255


@cache
def _shrinking(size: int) -> np.ndarray:
    """(SIZE, size): the bilinear filter along one side as a matrix, which shrinks a whole batch at once."""
    distances = (np.arange(size) + 0.5) * SIZE / size - (np.arange(SIZE)[:, None] + 0.5)  # in the new pixels
    weights = (1 - np.abs(distances)).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blank(images: np.ndarray) -> np.ndarray:
    """Which of these (images, channels, height, width) bytes are of one colour throughout."""
    return (np.ptp(images.reshape(*images.shape[:2], -1), axis=2) <= BLANK_LEVELS).all(axis=1)


def detectors(train: ImageSet) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Scores of flat images, each higher for a more familiar one."""
    pixels = flat(train.some(PCA_IMAGES))
    usual = np.median(pixels.mean(axis=1))
    return {
        "brightness": lambda images: -np.abs(images.mean(axis=1) - usual),
        "pca": Subspace.fit(pixels).score,
        "robust_pca": Subspace.fit(pursuit(pixels)[0]).score,
    }
