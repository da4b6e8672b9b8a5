"""Every figure of a table of predictions, held against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from tests.predictions import findings_table, log_probabilities, table_of
from tests.reports import said, stored, truth
from trainables.data.dataset import ImageSet, Split
from trainables.data.shifts import SHIFTS
from trainables.evaluation import bootstrap, figures, metric_names
from trainables.evaluation.evaluate import split_metrics, table_metrics
from trainables.evaluation.objective import validation_metrics
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.referral import error_curve
from trainables.evaluation.table import PredictionTable

THRESHOLDS = np.array([0.41, 0.31, 0.21])


def by_scikit_learn(y, p, threshold):
    observed, predicted = calibration_curve(y, p, n_bins=15)
    sizes = np.histogram(p, np.linspace(0, 1, 16))[0]
    return {
        "auroc": oracle.roc_auc_score(y, p),
        "ap": oracle.average_precision_score(y, p),
        "accuracy": oracle.accuracy_score(y, p > 0.5),
        "brier": oracle.brier_score_loss(y, p),
        "ece": np.average(np.abs(observed - predicted), weights=sizes[sizes > 0]),
        "mce": np.abs(observed - predicted).max(),
        "sensitivity": oracle.recall_score(y, p >= threshold),
        "specificity": oracle.recall_score(1 - y, p < threshold),
        "ppv": oracle.precision_score(y, p >= threshold),
        "npv": oracle.precision_score(1 - y, p < threshold),
    }


@pytest.mark.parametrize("seed", range(3))
def test_each_finding_is_scored_on_its_known_labels(seed):
    table = findings_table(seed)
    found, labels = figures.metrics_of(table, THRESHOLDS), table.ground_truth.labels
    known = [(y[y >= 0], p[y >= 0]) for y, p in zip(labels.T, table.probabilities.T, strict=True)]
    expected = [by_scikit_learn(*columns, threshold) for columns, threshold in zip(known, THRESHOLDS, strict=True)]
    for name in expected[0]:
        each = [of_finding[name] for of_finding in expected]
        assert [found[f"{name}/{number}"] for number in range(3)] == pytest.approx(each)
        assert found[name] == pytest.approx(np.mean(each))
    assert found["loss"] == pytest.approx(sum(oracle.log_loss(*columns, normalize=False) for columns in known) / 300)


def test_a_resample_gives_the_figures_of_the_images_that_it_draws():
    table = findings_table()
    resamples = table.ground_truth.resamples
    each = dict(figures.all_figures(table, resamples, THRESHOLDS))
    for number in (0, 1, 1000):
        counts = resamples.counts[resamples.unit_of, number].astype(int)
        drawn = figures.metrics_of(table.subset(np.arange(300).repeat(counts)), THRESHOLDS)
        for name, value in drawn.items():
            if not name.startswith(("slope", "intercept")):  # which take one Newton step
                assert each[name][number] == pytest.approx(value), name


def test_blocks_of_patients_vary_as_the_patients_do(monkeypatch):
    whole = figures.estimates_of(findings_table(images=2000))["auroc"]
    monkeypatch.setattr(bootstrap, "MOST_UNITS", 250)
    monkeypatch.setattr(bootstrap, "MOST_TOTALS", 5000)
    in_blocks = figures.estimates_of(findings_table(images=2000))["auroc"]
    assert in_blocks.value == whole.value
    assert in_blocks.standard_error == pytest.approx(whole.standard_error, rel=0.15)


@pytest.mark.parametrize("label", [-1, 0, 1])
def test_a_finding_with_one_answer_or_none_is_left_out_of_the_mean(label):
    table = findings_table()
    table.ground_truth.labels[:, 2] = label
    found = figures.estimates_of(table, THRESHOLDS)
    for name in ("auroc", "ap"):
        assert f"{name}/2" not in found
        assert found[name].value == pytest.approx((found[f"{name}/0"].value + found[f"{name}/1"].value) / 2)
    assert np.isfinite([estimate.interval() for estimate in found.values()]).all()


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_have_the_figures_and_the_one_operating_point_of_the_positive_class(positive):
    random, thresholds = np.random.default_rng(0), np.array([0.3, 0.4])
    labels = random.integers(0, 2, 100)
    table = table_of(labels, labels + random.normal(size=100))
    found = figures.metrics_of(table.about(positive), thresholds)
    expected = by_scikit_learn(1 * (labels == positive), table.probabilities[:, positive], thresholds[positive])
    for name in ("ap", "sensitivity", "specificity", "ppv", "npv"):
        assert found[name] == found[f"{name}/{positive}"] == pytest.approx(expected[name])
    assert found[f"sensitivity/{1 - positive}"] == found["specificity"]

    unnamed = figures.metrics_of(table.about(None), thresholds)
    assert found.keys() - unnamed.keys() == {
        "ap",
        "sensitivity",
        "specificity",
        "ppv",
        "npv",
        "slope",
        "intercept",
        "oe",
    }
    assert unnamed[f"ppv/{positive}"] == found["ppv"]


def test_a_perfect_score_on_few_patients_has_a_wide_interval():
    labels = np.repeat([0, 1], [120, 30])
    table = table_of(labels, 4.0 * labels - 2, patients=np.arange(150) // 3)
    found = figures.estimates_of(table, np.array([0.5, 0.5]))
    assert found["sensitivity"].interval() == pytest.approx((0.7225, 1), abs=1e-4)  # Wilson's, for 10 of 10
    assert found["specificity"].interval() == pytest.approx((0.9124, 1), abs=1e-4)
    assert 0.8 < found["auroc"].interval()[0] < 0.95


def test_an_auroc_with_one_wrong_pair_is_no_surer_than_a_perfect_one():
    labels, logits = np.repeat([0, 1], 100), np.linspace(-3, 3, 200)
    perfect = figures.estimates_of(table_of(labels, logits))["auroc"]
    logits[[99, 100]] = logits[[100, 99]]
    nearly = figures.estimates_of(table_of(labels, logits))["auroc"]
    assert (perfect.value, nearly.value) == pytest.approx((1, 0.9999))
    assert nearly.interval()[0] == pytest.approx(200 / (200 + 1.96**2), abs=1e-5)  # Wilson's, for 200 of 200
    assert perfect.interval()[0] == pytest.approx(nearly.interval()[0])


def test_the_interval_of_a_calibrated_models_ece_mostly_reaches_zero():
    """Its ECE is noise alone, and is well above 0."""
    random, lows = np.random.default_rng(0), []
    for _ in range(20):
        logits = random.normal(0, 2, 100)
        ece = figures.estimates_of(table_of((random.logistic(size=100) < logits).astype(int), logits))["ece"]
        lows.append(ece.interval()[0])
    assert lows.count(0) >= 15
    assert figures.estimates_of(table_of((random.random(100) < 0.5).astype(int), logits))["ece"].interval()[0] > 0.1


def test_one_patient_gives_no_interval():
    table = table_of(np.array([0, 1, 1, 0]), np.array([-1.0, 2, 0, 1]), patients=np.zeros(4))
    assert np.isnan([estimate.interval() for estimate in figures.estimates_of(table).values()]).all()


def test_a_class_may_be_named_like_a_number_or_a_metric():
    found = {"auroc/0": 1, "calibrated/ece/1": 2, "ood/7/msp/auroc": 3, "auroc": 4}
    assert list(figures.named(found, ["1", "ece/0"], "test")) == [
        "test/auroc/1",
        "test/calibrated/ece/ece/0",
        "test/ood/7/msp/auroc",
        "test/auroc",
    ]


def test_an_epoch_records_just_what_an_objective_may_name():
    table, classes = findings_table(), ["a", "b", "c"]
    images = ImageSet.of(np.zeros((300, 1, 1, 1)), table.ground_truth.labels)
    log_p = table.predictions.log_probabilities
    own = Predictions(log_p, {"msp": np.arange(300.0)}, calibrated=log_probabilities(log_p[..., 1]))
    shifted = {kind: Predictions(np.roll(log_p, shift, axis=0), {}) for shift, kind in enumerate(SHIFTS)}
    split = Split(images, {"far": images}, shifted=dict.fromkeys(SHIFTS, images))
    found = split_metrics(split, SplitPredictions(own, {"far": own}, shifted), classes, "msp", "val")

    assert tuple(SHIFTS) == metric_names.SHIFTS
    assert set(found) == set(validation_metrics(classes, ["far"], scores=["msp"], multilabel=True))
    assert found["val/robust/darker/auroc"] == found["val/auroc"] > 0.8
    assert found["val/robust/auroc"] == pytest.approx(np.mean([found[f"val/robust/{kind}/auroc"] for kind in SHIFTS]))
    assert found["val/robust/auroc"] < 0.7
    assert found["val/calibrated/ece/a"] != found["val/ece/a"]


def test_a_groups_figures_are_those_of_its_images():
    table = findings_table()
    found = table_metrics(table, ["a", "b", "c"], "external/far", THRESHOLDS)
    rows = (table.ground_truth.groups["sex"] == "F") & (table.ground_truth.labels[:, 1] >= 0)
    expected = by_scikit_learn(table.ground_truth.labels[rows, 1], table.probabilities[rows, 1], THRESHOLDS[1])
    for name in ("auroc", "ap", "sensitivity", "specificity", "ece"):
        assert found[f"external/far/group/sex/F/{name}/b"] == pytest.approx(expected[name])
    assert found["external/far/group/sex/F/images"] == (table.ground_truth.groups["sex"] == "F").sum()
    assert {name.split("/")[4] for name in found if "/group/" in name} == {"F", "M"}


def test_pooled_folds_keep_their_patients_apart():
    one, other = findings_table(0), findings_table(1)
    pooled = PredictionTable.pooled([one, other])
    assert len(set(pooled.ground_truth.patients)) == sum(len(set(f.ground_truth.patients)) for f in (one, other))
    y, p = np.r_[one.truth[:, 0], other.truth[:, 0]], np.r_[one.probabilities[:, 0], other.probabilities[:, 0]]
    assert figures.metrics_of(pooled)["auroc/0"] == pytest.approx(oracle.roc_auc_score(y[y >= 0], p[y >= 0]))


def test_the_drop_on_an_external_set_is_not_paired():
    table = findings_table()
    external = replace(table, ground_truth=replace(table.ground_truth, source="far"))
    inside, outside = (figures.estimates_of(one)["auroc"] for one in (table, external))
    assert (inside - outside).standard_error == pytest.approx(2**0.5 * inside.standard_error, rel=0.1)


def test_the_error_falls_as_the_least_confident_are_passed_on():
    passed, error = error_curve(table_of(np.array([1, 0, 1, 1]), np.array([3.0, 0.5, -1, 2])))
    assert passed.tolist() == [0, 0.25, 0.5, 0.75]
    assert error == pytest.approx([2 / 4, 1 / 3, 0, 0])


def test_passing_on_equally_confident_images_gains_nothing_and_unknown_labels_do_not_count():
    labels = np.array([[1, 1], [1, -1], [0, -1], [1, -1]])
    assert error_curve(table_of(labels, np.full((4, 2), 2.0)))[1] == pytest.approx([1 / 5] * 4)


def test_one_findings_slope_does_not_pass_for_the_mean():
    known = truth(findings=3)
    found = figures.estimates_of(stored(known, said(known.labels, [1, 20, 20])).table)
    assert [name for name in found if name.startswith("slope")] == ["slope/0"]
