"""What a network must beat to mean anything: models of the bare pixels, and temperature scaling."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.evaluation.metrics import cross_entropy
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.ood_scores.pixels import flat
from trainables.evaluation.pixel_regression import PixelRegression
from trainables.evaluation.predictions import Predictions, SplitPredictions


def detection(name: str, detector: Callable[[np.ndarray], np.ndarray], test: Split) -> ModelResults:
    def scored(images: ImageSet) -> Predictions:
        return Predictions(np.zeros((len(images), 0)), {name: detector(flat(images))})

    return ModelResults(name, np.zeros(0, dtype=int), Predictions(np.zeros((0, 0)), {}), _on_split(scored, test))


def regression(data: TrainingData, test: Split) -> tuple[ModelResults, int]:
    """Logistic regression on the pixels, and its number of parameters."""
    model = PixelRegression.fit(data)
    val = data.val.images
    return ModelResults("msp", val.labels, model.predict(val), _on_split(model.predict, test)), model.parameters


def with_temperature(results: ModelResults) -> ModelResults:
    """Its logits divided by the one number that gives the best validation loss (Guo et al. 2017)."""

    def scaled(predictions: Predictions, log_temperature: float) -> Predictions:
        log_p = log_softmax(predictions.log_probabilities / np.exp(log_temperature), axis=1)
        return Predictions(log_p, {"msp": np.exp(log_p.max(axis=1))})

    def loss(log_temperature: float) -> float:
        # With Platt's allowance for one error more: with none on validation data, the best temperature would be 0.
        log_p, doubt = scaled(results.val, log_temperature).log_probabilities, 1 / (len(results.val_labels) + 2)
        return (1 - doubt) * cross_entropy(log_p, results.val_labels) - doubt * float(log_p.mean())

    best = minimize_scalar(loss, bounds=(-3, 3), method="bounded").x
    foreign = {name: scaled(predictions, best) for name, predictions in results.test.foreign.items()}
    test = SplitPredictions(scaled(results.test.familiar, best), foreign)
    return replace(results, own_score="msp", val=scaled(results.val, best), test=test)


def _on_split(predict: Callable[[ImageSet], Predictions], split: Split) -> SplitPredictions:
    return SplitPredictions(predict(split.images), {name: predict(images) for name, images in split.ood.items()})
