"""The clinical figures, held against statsmodels and against their definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from trainables.evaluation import clinical
from trainables.evaluation.bootstrap import Estimate, Resamples
from trainables.evaluation.weights import ONCE


def risks(seed, sureness=2.0, shift=0.7):
    """Three images to a patient, who share a label."""
    random = np.random.default_rng(seed)
    true_logits = random.normal(-1, 1.5, 300)
    positive = (random.random(300) < expit(true_logits)).repeat(3)
    return expit(sureness * (true_logits.repeat(3) + random.normal(0, 0.3, 900)) + shift), positive


@pytest.mark.parametrize(("seed", "sureness", "shift"), [(0, 2, 0.7), (1, 0.1, 0), (2, 3, -4), (3, -1, 0), (4, 1, 9)])
def test_slope_and_intercept_are_those_of_statsmodels_with_its_errors_by_patient(seed, sureness, shift):
    (p, positive), patients = risks(seed, sureness, shift), np.arange(900) // 3
    for formula, columns, offset in (
        (clinical.calibration_slope, np.c_[logit(p), np.ones(900)], None),
        (clinical.calibration_intercept, np.ones((900, 1)), logit(p)),
    ):
        model = sm.GLM(positive.astype(float), columns, sm.families.Binomial(), offset)
        expected = model.fit(cov_type="cluster", cov_kwds={"groups": patients}, tol=1e-12)
        found = Estimate.of(formula(p, positive, Resamples.of(patients, seed)))
        assert found.value == pytest.approx(expected.params[0], abs=1e-6)
        assert found.standard_error == pytest.approx(expected.bse[0], rel=0.08)


def test_observed_over_expected():
    assert clinical.observed_over_expected(np.array([0.1, 0.3, 0.4]), np.array([False, True, True]), ONCE) == 2.5


def test_a_slope_that_would_be_infinite_is_undefined():
    positive = np.array([False, False, True, True])
    for p in ([0.1, 0.2, 0.8, 0.9], [0.5] * 4, [0, 0, 1, 1]):
        assert np.isnan(clinical.calibration_slope(np.array(p, float), positive, ONCE))


def test_a_certain_error_leaves_the_figures_finite():
    p, positive = np.array([0, 0.2, 0.7, 0.4, 1, 1]), np.array([1, 0, 1, 1, 0, 1], bool)
    assert np.isfinite(
        [clinical.calibration_slope(p, positive, ONCE), clinical.calibration_intercept(p, positive, ONCE)]
    ).all()


def test_the_calibration_curve_is_statsmodels_lowess():
    p, positive = risks(0)
    predicted, observed = clinical.calibration_curve(p, positive)
    assert observed == pytest.approx(sm.nonparametric.lowess(positive, p, it=0, xvals=predicted).clip(0, 1), abs=1e-6)


def test_the_calibration_curve_of_a_few_tied_risks_is_their_rates():
    predicted, observed = clinical.calibration_curve(np.repeat([0.1, 0.9], [80, 20]), np.arange(100) >= 72)
    assert (predicted[[0, -1]], observed[[0, -1]]) == (pytest.approx([0.1, 0.9]), pytest.approx([0.1, 1]))


def test_the_decision_curve_is_the_net_benefit_at_each_threshold():
    p, positive = risks(0)
    p = p.round(2)  # so that many lie on a threshold
    for threshold, model, everyone in zip(*clinical.decision_curve(p, positive), strict=True):
        cost, treated = threshold / (1 - threshold), p >= threshold
        assert model == pytest.approx((treated & positive).mean() - (treated & ~positive).mean() * cost)
        assert everyone == pytest.approx(positive.mean() - (~positive).mean() * cost)


def test_the_decision_curve_is_that_of_dcurves_on_its_own_example():
    """`dca(cancer ~ famhistory, df_binary)` in R: of 750 patients 105 have cancer, and 24 of the 115 with a history."""
    history, cancer = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [24, 91, 81, 554], axis=0).T
    found = clinical.decision_curve(history.astype(float), cancer == 1).model
    assert found[[33, 50, 99]] == pytest.approx([-0.027761194029850764, -0.08933333333333335, -11.979999999999992])
