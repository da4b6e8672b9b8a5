"""What a network must beat to mean anything: models of the bare pixels, and temperature scaling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self
from warnings import catch_warnings

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.data.decoding.pixels import fitted
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions

SIZE = 32  # px, to which larger images are shrunk
COMPONENTS = 5
PCA_IMAGES = 1000
REGRESSION_IMAGES = 20_000


@dataclass(frozen=True)
class Subspace:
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
    if not (size := np.linalg.norm(matrix)):
        return low_rank, sparse
    weight, penalty = 1 / np.sqrt(max(matrix.shape)), 1.25 / size
    for _ in range(200):
        left, spectrum, right = np.linalg.svd(matrix - sparse + multiplier / penalty, full_matrices=False)
        low_rank = left * (spectrum - 1 / penalty).clip(min=0) @ right
        rest = matrix - low_rank + multiplier / penalty
        sparse = np.sign(rest) * (np.abs(rest) - weight / penalty).clip(min=0)
        if np.linalg.norm(residual := matrix - low_rank - sparse) < tolerance * size:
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


def detection(name: str, detector: Callable[[np.ndarray], np.ndarray], test: Split) -> ModelResults:
    def scored(images: ImageSet) -> Predictions:
        return Predictions(np.zeros((len(images), 0)), {name: detector(flat(images))})

    return ModelResults(name, np.zeros(0, dtype=int), Predictions(np.zeros((0, 0)), {}), _on_split(scored, test))


def regression(data: TrainingData, test: Split) -> tuple[ModelResults, int]:
    """Logistic regression, with the penalty that has the best validation loss; and its number of parameters."""
    from sklearn.linear_model import LogisticRegression

    train, val = data.train.some(REGRESSION_IMAGES), data.val.images
    pixels = flat(train)
    mean = pixels.mean(axis=0)

    def predicted(model: LogisticRegression, images: ImageSet) -> Predictions:
        p = np.zeros((len(images), len(data.classes)))
        p[:, model.classes_] = model.predict_proba(flat(images) - mean)
        return Predictions(np.log(p.clip(min=1e-12)), {"msp": p.max(axis=1)})

    with catch_warnings(action="ignore"):  # the weakest penalty need not converge to be passed over
        models = [LogisticRegression(C=c, max_iter=200).fit(pixels - mean, train.labels) for c in (0.01, 0.1, 1, 10)]
    best = min(models, key=lambda model: _loss(predicted(model, val).log_probabilities, val.labels))
    outcome = ModelResults("msp", val.labels, predicted(best, val), _on_split(lambda s: predicted(best, s), test))
    return outcome, best.coef_.size + best.intercept_.size


def with_temperature(outcome: ModelResults) -> ModelResults:
    """Its logits divided by the one number that gives the best validation loss (Guo et al. 2017)."""

    def scaled(predictions: Predictions, log_temperature: float) -> Predictions:
        log_p = log_softmax(predictions.log_probabilities / np.exp(log_temperature), axis=1)
        return Predictions(log_p, {"msp": np.exp(log_p.max(axis=1))})

    def loss(log_temperature: float) -> float:
        # With Platt's allowance for one error more: with none on validation data, the best temperature would be 0.
        log_p, doubt = scaled(outcome.val, log_temperature).log_probabilities, 1 / (len(outcome.val_labels) + 2)
        return (1 - doubt) * _loss(log_p, outcome.val_labels) - doubt * float(log_p.mean())

    best = minimize_scalar(loss, bounds=(-3, 3), method="bounded").x
    foreign = {name: scaled(predictions, best) for name, predictions in outcome.test.foreign.items()}
    test = SplitPredictions(scaled(outcome.test.familiar, best), foreign)
    return replace(outcome, own_score="msp", val=scaled(outcome.val, best), test=test)


def _loss(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_probabilities[np.arange(len(labels)), labels].mean())


def _on_split(predict: Callable[[ImageSet], Predictions], split: Split) -> SplitPredictions:
    return SplitPredictions(predict(split.images), {name: predict(images) for name, images in split.ood.items()})
