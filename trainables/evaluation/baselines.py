"""What a network must beat to mean anything: OOD scores of the bare pixels, and temperature scaling."""

from dataclasses import replace

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.evaluation.calibration import TEMPERATURE, fit_scaling
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.pca import PCA_IMAGES, Pca
from trainables.evaluation.ood_scores.pixels import flat
from trainables.evaluation.predictions import Predictions, SplitPredictions


class Brightness(OodScore):
    """How far an image's mean lies from the usual one."""

    def fit(self, train: Representations) -> None:
        self.usual = np.median(train.pixels.mean(axis=1))

    def score(self, images: Representations) -> np.ndarray:
        return -np.abs(images.pixels.mean(axis=1) - self.usual)


class RobustPca(Pca):
    """With the components of the training images' low-rank part."""

    def fit(self, train: Representations) -> None:
        super().fit(replace(train, pixels=pursuit(train.pixels)[0]))


PIXEL_SCORES: dict[str, type[OodScore]] = {"brightness": Brightness, "pca": Pca, "robust_pca": RobustPca}


def detection(name: str, train: ImageSet, test: Split, screened: ImageSet) -> tuple[ModelResults, np.ndarray]:
    """The results of one of the `PIXEL_SCORES`, and what it gives the `screened` images."""
    detector = PIXEL_SCORES[name]()
    detector.fit(Representations({}, flat(train.some(PCA_IMAGES))))

    def scored(images: ImageSet) -> Predictions:
        return Predictions(np.zeros((len(images), 0)), {name: detector.score(Representations({}, flat(images)))})

    no_labels, no_predictions = np.zeros(0, dtype=int), Predictions(np.zeros((0, 0)), {})
    results = ModelResults(name, no_labels, no_predictions, SplitPredictions.of(scored, test))
    return results, scored(screened).scores[name]


def with_temperature(results: ModelResults) -> ModelResults:
    """Its logits divided by the one number that gives the best validation loss (Guo et al. 2017)."""
    temperature = fit_scaling(TEMPERATURE, results.val.log_probabilities, results.val_labels)

    def scaled(predictions: Predictions) -> Predictions:
        return Predictions.with_msp(temperature.apply(predictions.log_probabilities))

    foreign = {name: scaled(predictions) for name, predictions in results.test.foreign.items()}
    test = SplitPredictions(scaled(results.test.familiar), foreign)
    return replace(results, own_score="msp", val=scaled(results.val), test=test)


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
