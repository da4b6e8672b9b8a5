import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.metrics import roc_curve as sklearn_roc_curve

from trainables.evaluation.metrics import auroc, calibration, ood_detection, roc_curve
from trainables.evaluation.objective import natural, score


def binary(p):
    return np.stack([1 - np.array(p, dtype=float), p], axis=1)


def test_a_confidence_of_one_has_no_bin_of_its_own():
    assert calibration(binary([0.95, 1]), [1, 0]).ece == pytest.approx(0.475)


def test_confidence_is_that_of_the_top_class():
    assert calibration(binary([0, 1, 0, 1]), [0, 1, 0, 1]) == (0, 0)


def test_a_bin_holds_its_upper_edge():
    assert calibration(binary([0.75, 0.8]), [1, 0], bins=4) == pytest.approx((0.525, 0.8))


def test_ood_scores_are_not_squashed():
    assert ood_detection([99], [98]).auroc == 1


def test_familiar_images_are_the_positive_class():
    assert ood_detection(-np.arange(1, 21), [-10.5] * 2 + [-30] * 18) == pytest.approx((0.95, 0.10))


@given(st.integers(0, 10_000), st.integers(2, 5))
def test_auroc_is_scikit_learns_with_ties_and_absent_classes(seed, classes):
    random = np.random.default_rng(seed)
    p = random.dirichlet(np.ones(classes + 1), 40).round(1)
    labels = np.r_[0, 1, random.integers(0, classes, 38)]
    assert auroc(p, labels) == pytest.approx(np.mean([roc_auc_score(labels == c, p[:, c]) for c in set(labels)]))


@given(st.integers(0, 10_000), st.integers(1, 90))
def test_fpr95_uses_the_highest_threshold_that_keeps_95_percent(seed, count):
    random = np.random.default_rng(seed)
    inside, outside = random.integers(0, 30, count), random.integers(0, 20, 50)
    threshold = max(t for t in inside if 100 * (inside >= t).sum() >= 95 * count)
    assert ood_detection(inside, outside).fpr95 == (outside >= threshold).mean()


def test_undefined_figures_are_not_zero():
    assert np.isnan(auroc(binary([0.2, 0.9]), [1, 1]))
    assert np.isnan(auroc(binary([np.nan, 0.9]), [0, 1]))
    assert np.isnan(ood_detection([1, 2], [])).all()
    assert np.isnan(calibration(binary([np.nan]), [0])).all()


def test_probabilities_need_a_column_for_each_class():
    with pytest.raises(ValueError, match="images, classes"):
        auroc([0.2, 0.9], [0, 1])


@pytest.mark.parametrize(
    ("metric", "sign"),
    [
        ("val/auroc", 1),
        ("val/ece", -1),
        ("val/auroc/loss", 1),
        ("val/ood/ece/msp/auroc", 1),
        ("val/ood/a/msp/fpr95", -1),
    ],
)
def test_one_metric_goes_in_its_natural_direction(metric, sign):
    assert natural(metric) == {metric: sign}


def test_an_epoch_that_lacks_a_term_has_no_score():
    assert score({"a": 1, "b": -0.5}, {"a": 1, "b": 1}) == 0.5
    assert score({"a": 1, "b": -0.5}, {"a": 1}) is None


@given(st.integers(0, 10_000))
def test_the_roc_curve_is_scikit_learns_with_ties(seed):
    random = np.random.default_rng(seed)
    scores, positive = random.integers(0, 4, 30), np.r_[True, False, random.random(28) < 0.5]
    assert np.allclose(roc_curve(scores, positive), sklearn_roc_curve(positive, scores, drop_intermediate=False)[:2])
