"""Calibration that ships with a model: a temperature or Platt scaling, where cross-validation shows a clear gain.

Both turn log-probabilities into softmax(scale × log p + bias), for each question of the task. A temperature fits the
scale alone (Guo et al. 2017), and Platt scaling the bias as well. Imports no torch.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainables.tasks import task_of

TEMPERATURE, PLATT, PRIOR, NONE = "temperature", "platt", "prior", "none"
FOLDS = 5
# How much likelier than the raw probabilities a calibration must make the held-out labels. Where the raw ones are
# right, chance gives such a likelihood ratio about once in that many times at most (Wasserman et al. 2020).
CLEAR_GAIN = 20
FEWEST = 10  # images of each answer, under which Platt scaling is not tried
LOG_SCALES = (-4.0, 3.0)  # so a temperature lies between 0.05 and 55


@dataclass(frozen=True)
class Calibrator:
    """A scaling for each question: one for a single-label model, and one for each finding otherwise."""

    kinds: tuple[str, ...]
    scale: np.ndarray  # one over the temperature, in the shape of one image's labels with a last axis of 1
    bias: np.ndarray  # in the shape of one image's logits
    prior: np.ndarray  # likewise: how common each answer is in the population for which its probabilities hold

    @classmethod
    def none(cls, prior: np.ndarray) -> Self:
        """One that leaves a model's probabilities as they are. `prior` is the one that the model was trained under."""
        scale = np.ones((*prior.shape[:-1], 1))
        return cls((NONE,) * scale.size, scale, np.zeros_like(prior), prior)

    @classmethod
    def fit(
        cls, log_probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray, offset: np.ndarray | None = None
    ) -> Self:
        """`offset` is the bias that goes with a temperature: it undoes a prior that `balance` has changed."""
        task = task_of(log_probabilities)
        answers = task.logit_shape[-1]
        offsets = (np.zeros(task.logit_shape) if offset is None else offset).reshape(-1, answers)
        each = [
            _chosen(question.log_probabilities, question.labels, patients[question.known], own_offset)
            for question, own_offset in zip(task.questions(log_probabilities, labels), offsets, strict=True)
        ]
        scale = np.reshape([one.scale for one in each], (*task.label_shape, 1))
        bias = np.reshape([one.bias for one in each], task.logit_shape)
        return cls(tuple(one.kinds[0] for one in each), scale, bias, prior_of(labels, answers))

    def apply(self, log_probabilities: np.ndarray) -> np.ndarray:
        return normalised(self.scale * log_probabilities + self.bias)

    def for_prior(self, prior: np.ndarray) -> Self:
        """For a population in which the answers are as common as this, by Bayes' rule."""
        return replace(self, bias=self.bias + np.log(prior / self.prior), prior=prior)

    def __str__(self) -> str:
        if self.kinds == (TEMPERATURE,):
            return f"a temperature of {1 / self.scale.item():.2f}"
        words = {TEMPERATURE: "a temperature", PLATT: "Platt scaling", PRIOR: "the training prior", NONE: "none"}
        if len(self.kinds) == 1:
            return words[self.kinds[0]]
        counts = [f"{words[kind]} for {self.kinds.count(kind)}" for kind in words if kind in self.kinds]
        return f"{', '.join(counts)} of the {len(self.kinds)} findings"


def normalised(logits: np.ndarray) -> np.ndarray:
    """The log-softmax over the last axis."""
    with np.errstate(invalid="ignore"):
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def prior_of(labels: np.ndarray, answers: int, image_weights: np.ndarray | None = None) -> np.ndarray:
    """In the shape of the logits: each answer's share of the known labels. One that never occurs counts half."""
    weights = np.ones(len(labels)) if image_weights is None else image_weights / image_weights.mean()
    counts = np.stack([weights @ (labels == answer) for answer in range(answers)], axis=-1).clip(min=0.5)
    return counts / counts.sum(axis=-1, keepdims=True)


def _chosen(log_p: np.ndarray, labels: np.ndarray, patients: np.ndarray, offset: np.ndarray) -> Calibrator:
    """For one question: the kind with the best held-out likelihood, if that is clearly above the raw one."""
    raw = Calibrator.none(prior_of(labels, len(offset)))
    distinct, patient_of, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    if len(distinct) < 2 or not np.isfinite(log_p).all():
        return raw
    folds = np.random.default_rng(0).permutation(len(distinct))[patient_of] % FOLDS  # a patient's images share one

    def fitted(kind: str, rows: np.ndarray | slice) -> Calibrator:
        if kind == PRIOR:
            return replace(raw, kinds=(PRIOR,), bias=offset)
        return fit_scaling(kind, log_p[rows], labels[rows], offset)

    def held_out_gain(kind: str) -> float:
        """In log-likelihood. A patient counts once, with the mean of their images."""
        calibrated = np.empty_like(log_p)
        for fold in np.unique(folds):
            calibrated[folds == fold] = fitted(kind, folds != fold).apply(log_p[folds == fold])
        return float(((calibrated - log_p)[np.arange(len(labels)), labels] / sizes[patient_of]).sum())

    counts = np.bincount(labels, minlength=len(offset))
    tried = {PRIOR: offset.any(), TEMPERATURE: np.count_nonzero(counts) > 1, PLATT: counts.min() >= FEWEST}
    gains = {kind: held_out_gain(kind) for kind in tried if tried[kind]}
    clear = [kind for kind, gain in gains.items() if gain > np.log(CLEAR_GAIN)]
    return fitted(max(clear, key=gains.__getitem__), slice(None)) if clear else raw


def fit_scaling(kind: str, log_p: np.ndarray, labels: np.ndarray, offset: np.ndarray | float = 0.0) -> Calibrator:
    """The temperature, or the Platt scaling, with the best loss on one question."""
    from scipy.optimize import minimize

    images, answers = log_p.shape
    # With Platt's allowance for one error more: with none on these images, the best temperature would be 0.
    doubt = 1 / (images + 2)
    targets = (1 - doubt) * np.eye(answers)[labels] + doubt / answers

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = np.exp(parameters[0]), offset + parameters[1:]
        calibrated = normalised(scale * log_p + bias)
        errors = (np.exp(calibrated) - targets) / images
        return -(targets * calibrated).sum() / images, np.array([scale * (errors * log_p).sum(), *errors.sum(axis=0)])

    bias_bounds = (None, None) if kind == PLATT else (0, 0)
    bounds = [LOG_SCALES, *[bias_bounds] * answers]
    best = minimize(loss_and_gradient, np.zeros(1 + answers), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibrator((kind,), np.exp(best[:1]), offset + best[1:], prior_of(labels, answers))
