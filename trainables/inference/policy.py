"""How a model's outputs become a decision: which probabilities are shown, what is called, and what goes to review."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from trainables.errors import InputError, some
from trainables.evaluation.calibration import Calibrator
from trainables.evaluation.operating_points import Target, counts_for, fewest_for, finding_thresholds, thresholds_for
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import NO_THRESHOLDS, SHARE, Review, Thresholds, familiarity_score, thresholds_at
from trainables.inference.model import Model
from trainables.tasks import Task

MORE_IMAGES = "`jemsweep calibrate` sets thresholds on more images."


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a user may ask of `predict`."""

    review: float = SHARE
    min_confidence: float | None = None
    min_familiarity: float | None = None
    calibrated: bool = False
    prevalence: Mapping[str, float] = field(default_factory=dict)  # by class or finding
    sensitivity: float | None = None
    specificity: float | None = None
    positive: str | None = None  # the class to which those two refer

    def __post_init__(self) -> None:
        if self.sensitivity is not None and self.specificity is not None:
            raise InputError("One threshold cannot be set for both: give --sensitivity or --specificity.")
        if self.target and not 0 < self.target[1] < 1:
            raise InputError(f"--{self.target[0]} is a share between 0 and 1, such as 0.95, not {self.target[1]}.")
        if self.positive and not self.target:
            raise InputError("--positive names the class for --sensitivity or --specificity. Give one of those too.")
        for name, share in self.prevalence.items():
            if not 0 < share < 1:
                raise InputError(f"The prevalence of {name} is a share between 0 and 1, such as 0.05, not {share}.")

    @property
    def target(self) -> tuple[Target, float] | None:
        if self.sensitivity is not None:
            return "sensitivity", self.sensitivity
        return None if self.specificity is None else ("specificity", self.specificity)


@dataclass(frozen=True)
class Policy:
    """A user's options, as numbers for one model."""

    thresholds: Thresholds = NO_THRESHOLDS  # of review
    calibration: Calibrator | None = None  # None leaves the probabilities raw
    operating_points: Mapping[int, float] = field(default_factory=dict)  # by class: the probability that calls it
    unpromised: str = ""  # says which findings have too few held-out images for their target

    @classmethod
    def of(cls, options: Options, model: Model, review: Review | None = None) -> Self:
        """`review` is the rule for a model that has no detectors."""
        calibration = _calibration(options, model)
        if calibration and model.fitted:  # thresholds are set on the probabilities as they are shown
            shown = calibration.apply(model.fitted.log_probabilities)
            model = replace(model, fitted=replace(model.fitted, log_probabilities=shown))
        return cls(_thresholds(options, model, review), calibration, *_operating_points(options, model))

    def shown(self, predictions: Predictions) -> Predictions:
        """With the probabilities that were asked for, and flags. The OOD scores stay those of the raw ones."""
        if self.calibration:
            predictions = replace(predictions, log_probabilities=self.calibration.apply(predictions.log_probabilities))
        return self.thresholds.flagged(predictions)

    def called(self, probabilities: np.ndarray, task: Task) -> np.ndarray:
        """(images, classes): True for each image's one class, or for each finding that it is said to have."""
        if task.multilabel:
            return probabilities >= [self.operating_points.get(number, 0.5) for number in range(task.classes)]
        claims = probabilities.copy()
        for number, threshold in self.operating_points.items():  # that class wins from its threshold, and never below
            claims[:, number] = np.where(probabilities[:, number] >= threshold, np.inf, -np.inf)
        return task.truth(claims.argmax(axis=1)) == 1


def parsed_prevalence(options: Iterable[str]) -> dict[str, float]:
    """From texts such as `pneumonia=0.05` or `pneumonia=5%`."""
    found = {}
    for option in options:
        name, _, share = option.strip().rpartition("=")
        try:
            value = float(share[:-1]) / 100 if share.endswith("%") else float(share)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--prevalence is written CLASS=P, as in --prevalence pneumonia=0.05, not {option!r}.")
        if name in found:
            raise InputError(f"--prevalence names {name!r} twice.")
        found[name] = value
    return found


def _thresholds(options: Options, model: Model, review: Review | None) -> Thresholds:
    held_out = model.fitted.log_probabilities if model.fitted else None
    thresholds = thresholds_at(options.review, review, held_out, bool(model.detectors))
    if model.task.multilabel and not model.fitted:  # `review` knows only the mean over the findings
        thresholds = replace(thresholds, confidence=0.0)
    if options.min_confidence is not None:
        thresholds = replace(thresholds, confidence=options.min_confidence)
    if options.min_familiarity is not None:
        thresholds = replace(thresholds, score=familiarity_score(model.own_score), familiarity=options.min_familiarity)
    return thresholds


def _operating_points(options: Options, model: Model) -> tuple[dict[int, float], str]:
    """By class, the probability that calls it; and what cannot be promised."""
    points: dict[int, float] = {}
    if model.fitted and model.task.multilabel:
        usual = finding_thresholds(model.fitted.log_probabilities, model.fitted.labels, model.sensitivity)
        points = dict(enumerate(usual.tolist()))
    if not options.target:
        if not points or not model.sensitivity:
            return points, ""
        return points, _unpromised(model, list(points), "sensitivity", model.sensitivity)[1]

    target, share = options.target
    fitted, numbers = model.fitted_for(f"--{target}"), _positives(options.positive, model)
    scarce, why = _unpromised(model, numbers, target, share)
    if scarce == numbers:
        raise InputError(why)
    thresholds = thresholds_for(fitted.log_probabilities, fitted.labels, target, share)
    return points | {number: float(thresholds[number]) for number in numbers if not np.isnan(thresholds[number])}, why


def _unpromised(model: Model, numbers: list[int], target: Target, share: float) -> tuple[list[int], str]:
    """Those of the classes that have too few held-out images for this share, and a sentence that says so."""
    assert model.fitted
    counts, fewest = counts_for(model.task.truth(model.fitted.labels), target), fewest_for(share)
    scarce = [number for number in numbers if counts[number] < fewest]
    names = some([f"{model.classes[number]} ({counts[number]})" for number in scarce], 14)
    why = (
        f"A {target} of {share:g} cannot be promised for {names}: too few held-out images. It takes {fewest} "
        f"{'with' if target == 'sensitivity' else 'without'} each, since n of them promise n/(n + 1) at most."
    )
    return scarce, f"{why} {MORE_IMAGES}" if scarce else ""


def _calibration(options: Options, model: Model) -> Calibrator | None:
    if options.calibrated:
        calibration = model.fitted_for("--calibrated").calibration
    elif options.prevalence:
        trained_prior = model.fitted_for("--prevalence").trained_prior
        if trained_prior is None:
            raise InputError("This model does not record the prevalence that it was trained under. Add --calibrated.")
        calibration = Calibrator.none(trained_prior)
    else:
        return None
    return calibration.for_prior(_prior(options.prevalence, calibration.prior, model))


def _prior(prevalence: Mapping[str, float], present: np.ndarray, model: Model) -> np.ndarray:
    """A finding that is not named keeps its prevalence. Classes that are not named share the rest as they did."""
    given = {model.number_of(name): share for name, share in prevalence.items()}
    prior = present.copy()
    if model.task.multilabel:
        for number, share in given.items():
            prior[number] = 1 - share, share
        return prior

    others, rest = [number for number in range(len(prior)) if number not in given], 1 - sum(given.values())
    if not (rest > 1e-9 if others else abs(rest) < 0.015):
        wanted = "less than 1, to leave some for the other classes" if others else "1"
        raise InputError(f"The prevalences add up to {1 - rest:g}, and must add up to {wanted}.")
    prior[others] *= rest / (prior[others].sum() or 1)
    prior[list(given)] = list(given.values())
    return prior / prior.sum()


def _positives(named: str | None, model: Model) -> list[int]:
    """The classes that get an operating point: each finding, or else the one class that stands for disease."""
    classes = model.classes
    if named:
        return [model.number_of(named)]
    if model.task.multilabel:
        return list(range(len(classes)))
    if model.positive is None:
        raise InputError(f"Say which class is to be found, with --positive CLASS. Choose from: {some(classes, 24)}.")
    return [model.positive]
