"""What is fitted once a network is trained: OOD detectors on its training images, and calibration on held-out ones.

It is kept in a file of its own beside the weights, so that it can be fitted again while they stay as they are.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trainables.data.dataset import ImageSet, TrainingData
from trainables.errors import InputError
from trainables.evaluation.calibration import Calibrator, prior_of
from trainables.evaluation.forward import predict, representations
from trainables.evaluation.ood_scores.detectors import Detectors
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import OOD_SCORES, VARIANCES, Training

FIT_IMAGES = 10_000  # training images, at most, on which the detectors are fitted. This bounds their memory and time


@dataclass(frozen=True)
class Fitted:
    """A model's detectors and calibration, and the held-out predictions from which its thresholds come."""

    detectors: Detectors | None  # None for a model that was pulled without any, and calibrated later
    calibration: Calibrator
    trained_prior: np.ndarray | None  # for which the raw probabilities hold. Likewise None
    log_probabilities: np.ndarray  # raw, of the held-out images
    labels: np.ndarray

    def calibrated_on(self, log_probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Self:
        """With these held-out predictions in place of its own."""
        calibration = Calibrator.fit(log_probabilities, labels, patients)
        return replace(self, calibration=calibration, log_probabilities=log_probabilities, labels=labels)

    def to_bytes(self, metadata: dict[str, str] | None = None) -> bytes:
        from safetensors.numpy import save  # here, so that training needs nothing but torch

        calibration, detectors = dict(vars(self.calibration)), self.detectors
        index = {"kinds": calibration.pop("kinds")}
        state: dict[str, Any] = {"log_probabilities": self.log_probabilities, "labels": self.labels}
        if self.trained_prior is not None:
            state["trained_prior"] = self.trained_prior
        if detectors:
            state |= detectors.state()
            index |= {"scores": list(detectors.scores), "own_score": detectors.own_score}
        state |= {"calibration": calibration, "index": np.frombuffer(json.dumps(index).encode(), dtype=np.uint8)}
        return save(dict(_flattened(state)), metadata)

    @classmethod
    def from_bytes(cls, stored: bytes, settings: Training) -> Self:
        from safetensors.numpy import load

        state = _nested(load(stored))
        index = json.loads(state["index"].tobytes())
        detectors = Detectors.load(settings, index["scores"], index["own_score"], state) if "scores" in index else None
        calibration = Calibrator(tuple(index["kinds"]), **state["calibration"])
        return cls(detectors, calibration, state.get("trained_prior"), state["log_probabilities"], state["labels"])


def needs_fitting(metric_names: Iterable[str]) -> bool:
    """Whether any of these metrics, such as `val/ood/nih/knn/auroc`, comes from what is fitted here."""
    for name in metric_names:
        match name.split("/"):
            case [_, "calibrated", *_]:
                return True
            case [_, "ood", _, score, _] if score not in (*OOD_SCORES, *VARIANCES):
                return True
    return False


def fit(settings: Training, net: Predictor, data: TrainingData, keep_features: bool = True) -> Fitted:
    """It sees the training and validation images alone, and never a foreign one."""
    train = representations(settings, net, data.train.some(FIT_IMAGES))
    detectors = Detectors.fit(settings, method_of(settings).own_score, train, keep_features)
    natural, trained = _priors(settings, data)
    fitted = fit_held_out(settings, net, detectors, data.val.images, offset=np.log(natural / trained))
    return replace(fitted, trained_prior=trained)


def fit_held_out(
    settings: Training, net: Predictor, detectors: Detectors | None, images: ImageSet, offset: np.ndarray | None = None
) -> Fitted:
    """The part that needs no training image: the calibration, and the scores among which `combined` ranks an image."""
    predictions = predict(settings, net, images, replace(detectors, hidden=(), reference={}) if detectors else None)
    if detectors:
        detectors = detectors.with_reference(predictions.scores, method_of(settings).own_score)
    calibration = Calibrator.fit(predictions.log_probabilities, images.labels, images.patients, offset)
    return Fitted(detectors, calibration, None, predictions.log_probabilities, images.labels)


def _priors(settings: Training, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """How common each answer is among the training images, and how common `balance` made it seem."""
    task, labels = data.task, data.train.labels
    answers = task.logit_shape[-1]
    natural = prior_of(labels, answers)
    if settings.balance == "sampling":
        return natural, prior_of(labels, answers, task.image_weights(labels))
    if settings.balance == "weights" and "balance" not in settings.ignored():
        return natural, np.full_like(natural, 1 / answers)
    return natural, natural


def _flattened(state: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Nested dictionaries as arrays, with names such as `scores/knn/axes`."""
    for name, value in state.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}/")
        elif np.asarray(value).dtype.kind in "biuf":
            yield f"{prefix}{name}", np.asarray(value, order="C")
        else:
            raise InputError(
                f"A score cannot be stored: its attribute {prefix.removeprefix('scores/')}{name} is neither a number, "
                "an array of numbers, nor a dictionary of those. Keep the arrays that `score` needs instead."
            )


def _nested(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    state: dict[str, Any] = {}
    for name, array in arrays.items():
        *parents, last = name.split("/")
        place = state
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = array if array.ndim else array.item()
    return state
