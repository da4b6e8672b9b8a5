"""Logistic regression on the bare pixels: the baseline that every classifier must beat."""

from typing import NamedTuple
from warnings import catch_warnings

import numpy as np

from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.evaluation.calibration import normalised
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.ood_scores.pixels import flat
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.tasks import UNKNOWN

MOST_IMAGES = 20_000
INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1, 10)  # scikit-learn's C
NEVER = np.log(1e-12)  # the logit of an answer that no training image has


class Linear(NamedTuple):
    """The answer to one question, as a softmax of a linear function."""

    weights: np.ndarray  # (answers, pixels)
    bias: np.ndarray  # (answers,)
    parameters: int  # that were fitted. With two answers, those of the first are 0

    def log_probabilities(self, pixels: np.ndarray) -> np.ndarray:
        return normalised(pixels @ self.weights.T + self.bias)


def regression(data: TrainingData, test: Split) -> tuple[ModelResults, int]:
    """The results of a regression for each question of the task, and their number of parameters."""
    train, val, shape = data.train.some(MOST_IMAGES), data.val.images, data.task.logit_shape
    pixels = flat(train)
    mean = pixels.mean(axis=0)
    pixels, val_pixels = pixels - mean, flat(val) - mean
    columns = zip(train.labels.reshape(len(train), -1).T, val.labels.reshape(len(val), -1).T, strict=True)
    questions = [_best(_known(pixels, own), _known(val_pixels, val_own), shape[-1]) for own, val_own in columns]

    def predict(images: ImageSet) -> Predictions:
        centred = flat(images) - mean
        log_p = np.stack([question.log_probabilities(centred) for question in questions], axis=1)
        return Predictions.with_msp(log_p.reshape(len(images), *shape))

    results = ModelResults("msp", val.labels, predict(val), SplitPredictions.of(predict, test))
    return results, sum(question.parameters for question in questions)


Labelled = tuple[np.ndarray, np.ndarray]  # flat images, and the number of each one's answer


def _known(pixels: np.ndarray, labels: np.ndarray) -> Labelled:
    known = labels != UNKNOWN
    return (pixels, labels) if known.all() else (pixels[known], labels[known])


def _best(train: Labelled, val: Labelled, answers: int) -> Linear:
    """Weakens the penalty for as long as the validation loss falls."""
    from sklearn.linear_model import LogisticRegression

    seen = np.unique(train[1])
    if len(seen) < 2:
        return Linear(np.zeros((answers, train[0].shape[1])), np.where(np.isin(range(answers), seen), 0, NEVER), 0)

    model, tried = LogisticRegression(max_iter=200, warm_start=True), []
    for inverse_penalty in INVERSE_PENALTIES:
        with catch_warnings(action="ignore"):  # a weak penalty need not converge to be passed over
            model.set_params(C=inverse_penalty).fit(*train)
        weights, bias = np.zeros((answers, train[0].shape[1])), np.full(answers, NEVER)
        fitted = seen[-len(model.coef_) :]  # of two answers, the second alone
        bias[seen] = 0
        weights[fitted], bias[fitted] = model.coef_, model.intercept_
        linear = Linear(weights, bias, model.coef_.size + model.intercept_.size)
        loss = -np.take_along_axis(linear.log_probabilities(val[0]), val[1][:, None], axis=1).sum()
        tried.append((loss, linear))
        if len(tried) > 1 and tried[-1][0] >= tried[-2][0]:
            break
    return min(tried, key=lambda attempt: attempt[0])[1]
