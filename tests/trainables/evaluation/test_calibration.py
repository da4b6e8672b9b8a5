import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from trainables.evaluation.calibration import Calibrator, normalised
from trainables.evaluation.operating_points import fewest_for, threshold_for


def overconfident(count=4000, temperature=3.0, shift=0.0, seed=0):
    """Log-probabilities of two classes, whose true log-odds are theirs / temperature + shift; and labels."""
    random = np.random.default_rng(seed)
    odds = random.normal(0, 2, count)
    labels = (random.random(count) < expit(odds)).astype(int)
    return normalised(np.stack([np.zeros(count), temperature * (odds - shift)], axis=1)), labels


def test_a_temperature_is_chosen_where_it_is_enough():
    log_p, labels = overconfident()
    calibration = Calibrator.fit(log_p, labels, np.arange(4000))
    assert calibration.kinds == ("temperature",)
    assert 1 / calibration.scale.item() == pytest.approx(3, rel=0.06)


def test_platt_scaling_is_chosen_under_a_shift_and_is_scikit_learns():
    log_p, labels = overconfident(shift=1.0)
    calibration, odds = Calibrator.fit(log_p, labels, np.arange(4000)), np.diff(log_p)
    expected = LogisticRegression(C=1e9).fit(odds, labels).predict_proba(odds)
    assert str(calibration) == "Platt scaling"
    assert np.exp(calibration.apply(log_p)) == pytest.approx(expected, abs=2e-3)


def test_each_finding_is_calibrated_apart_on_its_known_labels():
    (first, first_labels), (second, second_labels) = overconfident(), overconfident(temperature=0.5, shift=1, seed=1)
    labels = np.stack([first_labels, np.where(np.arange(4000) % 2, second_labels, -1), np.zeros(4000, int)], axis=1)
    calibration = Calibrator.fit(np.stack([first, second, second], axis=1), labels, np.arange(4000))
    assert calibration.kinds == ("temperature", "platt", "none")
    assert calibration.scale.ravel() == pytest.approx([1 / 3, 2, 1], rel=0.15)


def ships(log_p, labels, patients):
    return Calibrator.fit(log_p, labels, patients).kinds != ("none",)


def test_a_calibration_ships_only_for_a_clear_gain():
    sound, too_sure = (
        [ships(*overconfident(200, temperature, seed=seed), np.arange(200)) for seed in range(8)]
        for temperature in (1, 3)
    )
    assert not any(sound)
    assert all(too_sure)


def test_many_alike_images_of_a_patient_make_no_gain_clear():
    log_p, labels = (np.repeat(values, 50, axis=0) for values in overconfident(60, temperature=1))
    assert ships(log_p, labels, np.arange(3000))
    assert not ships(log_p, labels, np.arange(3000) // 50)


def test_the_prior_that_balance_changed_is_put_back_for_a_finding_that_no_held_out_image_has():
    log_p, absent = np.log(np.full((50, 2), 0.5)), np.zeros(50, int)
    calibration = Calibrator.fit(log_p, absent, np.arange(50), offset=np.log([0.99 / 0.5, 0.01 / 0.5]))
    assert np.exp(calibration.apply(log_p))[:, 1] == pytest.approx(0.01)


def test_no_error_on_validation_data_does_not_make_a_model_certain():
    log_p, _ = overconfident(50)
    calibrated = Calibrator.fit(log_p, log_p.argmax(axis=1), np.arange(50)).apply(log_p)
    assert np.exp(calibrated).max(axis=1).mean() < 0.995


def test_a_new_prior_gives_the_probabilities_of_that_population():
    log_p, labels = overconfident(20_000, temperature=1)
    rarer = (labels == 0) | (np.arange(20_000) % 10 == 0)
    prevalence = labels[rarer].mean()
    moved = Calibrator.none(np.array([0.5, 0.5])).for_prior(np.array([1 - prevalence, prevalence]))
    assert np.exp(moved.apply(log_p[rarer]))[:, 1].mean() == pytest.approx(prevalence, rel=0.05)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from([1, 0, -1])), min_size=1, max_size=40),
    st.sampled_from([0.1, 0.5, 0.9, 0.95, 1.0]),
)
def test_an_operating_point_just_reaches_its_target(rows, share):
    p, truth = np.array(rows)[:, 0] / 20, np.array(rows)[:, 1]
    for target, mark, stricter in (("sensitivity", 1, 0.05), ("specificity", 0, -0.05)):
        threshold, counted = threshold_for(p, truth, target, share), p[truth == mark]
        if not len(counted):
            assert np.isnan(threshold)
            continue
        assert ((counted >= threshold) == mark).mean() >= share
        assert ((counted >= threshold + 1.01 * stricter) == mark).sum() < share * (len(counted) + 1)


@pytest.mark.parametrize(("target", "mark"), [("sensitivity", 1), ("specificity", 0)])
@pytest.mark.parametrize(("share", "count"), [(0.95, 19), (0.95, 20), (0.9, 30), (0.8, 100)])
def test_an_operating_point_keeps_its_promise_on_new_images(target, mark, share, count):
    """The probabilities are uniform, so that a threshold's share on new images is known exactly."""
    held_out = np.random.default_rng(0).random((1000, count))
    threshold = np.mean([threshold_for(p, np.full(count, mark), target, share) for p in held_out])
    assert share - 0.004 < (1 - threshold if mark else threshold) < share + 1 / count
    assert count >= fewest_for(share) > share / (1 - share) - 1e-6
