"""The figures that a clinical prediction model is judged by (Van Calster et al. 2025), for one class or finding."""

from typing import NamedTuple

import numpy as np

from trainables.evaluation.weights import Weights, ratio

SUREST = 1e-12  # a probability nearer to 0 or 1 than this is moved to it, so that its logit is finite
NEWTON_STEPS = 100
CURVE_POINTS = 60
SPAN = 2 / 3  # the share of the images that each point of the calibration curve is fitted on


class DecisionCurve(NamedTuple):
    """The net benefit of acting on the model, and of treating everyone. That of treating no one is 0."""

    thresholds: np.ndarray
    model: np.ndarray
    everyone: np.ndarray


def observed_over_expected(p: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """Above 1, the model finds too few."""
    return ratio(weights.total(positive), weights.total(p))


def calibration_slope(p: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """The coefficient of logit(p) in a logistic regression of the label on it. Under 1, the model is too sure."""
    logits = _logits(p)
    overlap = positive.any() and not positive.all() and _overlap(logits[positive], logits[~positive])
    if not overlap:  # the best slope is infinite
        return weights.total(p) * np.nan
    return _first_coefficient(np.stack([logits, np.ones(len(p))], axis=1), np.zeros(len(p)), positive, weights)


def calibration_intercept(p: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """The intercept of a logistic regression with logit(p) as an offset. Under 0, the risks are too high."""
    if positive.all() or not positive.any():
        return weights.total(p) * np.nan
    return _first_coefficient(np.ones((len(p), 1)), _logits(p), positive, weights)


def calibration_curve(p: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predicted risks, and the observed share of positives at each, smoothed by lowess with no robust passes."""
    risks = np.unique(np.concatenate([np.linspace(p.min(), p.max(), CURVE_POINTS // 2), _quantiles(p)]))
    nearest = max(1, int(SPAN * len(p) + 1e-10))
    observed = []
    for risk in risks:
        distances = np.abs(p - risk)
        reach = np.partition(distances, nearest - 1)[nearest - 1]
        near = (1 - (distances / reach).clip(max=1) ** 3) ** 3 if reach > distances.min() else distances == reach
        centre, share = np.average(p, weights=near), np.average(positive, weights=near)
        spread = np.average((p - centre) ** 2, weights=near)
        slope = np.average((p - centre) * positive, weights=near) / spread if spread > SUREST**2 else 0
        observed.append(share + slope * (risk - centre))
    return risks, np.clip(observed, 0, 1)


def decision_curve(p: np.ndarray, positive: np.ndarray, thresholds: np.ndarray | None = None) -> DecisionCurve:
    """At a threshold t, those with p ≥ t are treated, and a needless treatment costs t/(1 − t) of a needed one."""
    thresholds = np.arange(100) / 100 if thresholds is None else thresholds
    cost = thresholds / (1 - thresholds)
    needed, needless = (side.sum() - np.searchsorted(np.sort(p[side]), thresholds) for side in (positive, ~positive))
    prevalence = positive.mean()
    return DecisionCurve(thresholds, (needed - needless * cost) / len(p), prevalence - (1 - prevalence) * cost)


def _quantiles(p: np.ndarray) -> np.ndarray:
    return np.quantile(p, np.linspace(0, 1, CURVE_POINTS // 2))


def _logits(p: np.ndarray) -> np.ndarray:
    p = p.clip(SUREST, 1 - SUREST)
    return np.log(p) - np.log1p(-p)


def _overlap(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(one.min() < other.max() and other.min() < one.max())


def _first_coefficient(columns: np.ndarray, offset: np.ndarray, positive: np.ndarray, weights: Weights) -> np.ndarray:
    """Of a logistic regression. A resample is not fitted anew, but takes one Newton step from the data's fit."""

    def loss(coefficients: np.ndarray) -> float:
        logits = columns @ coefficients + offset
        return float((np.logaddexp(0, logits) - positive * logits).sum())

    coefficients = np.zeros(columns.shape[1])
    for _ in range(NEWTON_STEPS):
        fitted = np.exp(-np.logaddexp(0, -(columns @ coefficients + offset)))
        information = columns.T @ (columns * (fitted * (1 - fitted))[:, None])
        influence = (columns * (positive - fitted)[:, None]) @ np.linalg.pinv(information)  # (images, coefficients)
        step = influence.sum(axis=0)
        if np.abs(step).max() < 1e-7:
            return coefficients[0] + weights.total(influence[:, 0])
        before = loss(coefficients)
        while loss(coefficients + step) > before * (1 + 1e-12):  # far from the fit, a whole step may overshoot
            step /= 2
        coefficients += step
    return weights.total(offset) * np.nan
