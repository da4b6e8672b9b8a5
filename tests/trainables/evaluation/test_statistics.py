"""Intervals, baselines, thresholds and Grad-CAM, on data whose right answers are known."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from scipy.stats import norm
from sklearn import metrics as oracle

from tests.predictions import table_of
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.evaluation import baselines, figures, metrics
from trainables.evaluation.bootstrap import Estimate, Resamples
from trainables.evaluation.gradcam import grad_cam
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.ood_scores.base import Representations
from trainables.evaluation.ood_scores.pca import Pca
from trainables.evaluation.operating_points import Goal
from trainables.evaluation.pixel_regression import regression
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth
from trainables.settings import Classifier, Network
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


def results_of(logits, labels):
    predictions = Predictions(log_softmax(logits, axis=1), {})
    return ModelResults("msp", labels, predictions, SplitPredictions(predictions, {}))


@pytest.mark.parametrize("seed", range(5))
def test_a_weighted_figure_is_that_of_the_resampled_images(seed):
    random = np.random.default_rng(seed)
    labels, patients = random.integers(0, 3, 120), random.integers(0, 40, 120)
    p = np.exp(log_softmax(random.integers(0, 3, (120, 3)) + 1.1 * np.eye(3)[labels], axis=1))  # with many ties
    weights = Resamples.of(patients, seed, 3)
    rows = weights.counts[weights.unit_of].T
    assert all(len(set(row[patients == patient])) <= 1 for row in rows for patient in range(40))
    for number, row in enumerate(rows.astype(int)):
        some_p, some_labels = p.repeat(row, axis=0), labels.repeat(row)
        for ours, theirs in (
            (metrics.weighted_auroc, oracle.roc_auc_score),
            (metrics.weighted_average_precision, oracle.average_precision_score),
        ):
            assert ours(p[:, 1], labels == 1, weights)[number] == pytest.approx(theirs(some_labels == 1, some_p[:, 1]))
        assert np.array(metrics.weighted_calibration(p.max(axis=1), p.argmax(axis=1) == labels, weights))[
            :, number
        ] == pytest.approx(metrics.calibration(some_p, some_labels))


def test_thresholds_and_the_brier_score():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 400)
    results = results_of(random.normal(size=(400, 2)) + np.eye(2)[labels], labels)
    goal = Goal("sensitivity", 0.8)
    estimates, p = results.estimates(GroundTruth(labels, np.arange(400), {}), goal), results.val.probabilities[:, 1]
    called = p >= results.thresholds(goal)[1]
    assert 0.8 <= estimates["sensitivity/1"].value == oracle.recall_score(labels, called) < 0.81
    assert estimates["specificity/1"].value == oracle.recall_score(1 - labels, ~called)
    assert estimates["ppv/1"].value == oracle.precision_score(labels, called)
    assert estimates["brier"].value == pytest.approx(oracle.brier_score_loss(labels, p))


def covers(estimate, ground_truth):
    low, high = estimate.interval()
    return low <= ground_truth <= high


def test_intervals_over_patients_cover_the_truth_and_those_over_images_do_not():
    """Each patient has four images that are much alike."""
    random, patients = np.random.default_rng(0), np.arange(150).repeat(4)
    covered = []
    for seed in range(300):
        ill = (random.random(150) < 0.4)[patients]
        scores = ill + (0.9 * random.normal(size=150))[patients] + 0.19**0.5 * random.normal(size=600)
        areas = (metrics.weighted_auroc(scores, ill, Resamples.of(by, seed, 300)) for by in (patients, np.arange(600)))
        covered.append([covers(Estimate.of(estimates), norm.cdf(0.5**0.5)) for estimates in areas])
    by_patient, by_image = np.mean(covered, axis=0)
    assert 0.92 <= by_patient <= 0.98
    assert by_image < 0.8


@pytest.mark.slow
def test_a_paired_difference_with_repeats_covers_the_truth():
    """Two equally good methods, whose trainings vary more than the patients do."""
    random, covered = np.random.default_rng(0), []
    for seed in range(300):
        ill, shared = random.random(300) < 0.5, random.normal(size=300)
        weights = Resamples.of(np.arange(300), seed, 300)
        scores = ill * random.normal(1, 0.15, (2, 5, 1)) + shared + 0.3 * random.normal(size=(2, 5, 300))
        one, other = ([Estimate.of(metrics.weighted_auroc(run, ill, weights)) for run in runs] for runs in scores)
        whole = Estimate.over_runs(one, seed) - Estimate.over_runs(other, seed + 1000)
        covered.append([covers(whole, 0), covers(one[0] - other[0], 0)])
    with_repeats, without = np.mean(covered, axis=0)
    assert 0.93 <= with_repeats <= 0.99
    assert without < 0.7


def test_robust_pca_recovers_a_planted_low_rank_matrix():
    random = np.random.default_rng(0)
    planted = random.normal(size=(200, 5)) @ random.normal(size=(5, 120))
    spikes = (random.random(planted.shape) < 0.08) * random.normal(0, 30, planted.shape)
    low_rank, sparse = baselines.pursuit(planted + spikes)
    assert np.linalg.norm(low_rank - planted) < 0.01 * np.linalg.norm(planted)
    assert np.linalg.norm(sparse - spikes) < 0.01 * np.linalg.norm(spikes)
    robust, plain = baselines.RobustPca(), Pca()
    for score in (robust, plain):
        score.fit(Representations({}, planted + spikes))
    clean = Representations({}, planted)
    assert -robust.score(clean).mean() < -plain.score(clean).mean() / 100


def test_the_regression_learns_each_finding_from_its_known_labels():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, (300, 3)).astype(np.int8) * np.int8([1, 1, 0])
    pixels = random.integers(0, 150, (300, 1, 4, 4), np.uint8)
    pixels[:, 0, :2] += 100 * labels[:, :2, None].astype(np.uint8)
    labels[:100, 1] = -1
    train, val, test = (ImageSet.of(pixels, labels).subset(rows) for rows in np.split(np.arange(300), [200, 250]))
    results, parameters = regression(TrainingData(("a", "b", "never"), train, Split(val)), Split(test))
    assert ((results.test.familiar.probabilities > 0.5) == test.labels).mean() > 0.97
    assert parameters == 2 * 17


def test_a_temperature_mends_overconfidence_and_stays_finite_without_errors():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    mended = baselines.with_temperature(results_of(3 * logits, labels)).test.familiar.probabilities
    assert mended == pytest.approx(np.exp(log_softmax(logits, axis=1)), abs=0.02)
    assert baselines.with_temperature(results_of(5 * np.eye(3)[labels], labels)).val.scores["msp"].max() < 1 - 1e-5


@pytest.mark.parametrize("network", [Network(), Network(name="wrn", norm="batch")], ids=lambda network: network.name)
def test_grad_cam_finds_a_planted_patch(network):
    random = np.random.default_rng(0)
    pixels, labels, corners = (
        random.integers(0, 100, (640, 1, 24, 24), np.uint8),
        np.arange(640) % 2,
        random.integers(0, 19, (640, 2)),
    )
    for image, (row, column) in zip(pixels[1::2], corners[1::2], strict=True):
        image[:, row : row + 6, column : column + 6] = 255
    images = ImageSet.of(pixels, labels)
    settings = Classifier(network=network, epochs=2, batch_size=16, lr=3e-3, warmup=0)
    trainer = Trainer(settings, TrainingData(("plain", "patched"), images, Split(images.some(32))), device=CPU)
    list(trainer.run())
    heat = grad_cam(trainer.method.model, scaled(pixels[1:80:2], CPU), torch.ones(40, dtype=torch.long))
    hottest = np.stack(np.unravel_index(heat.flatten(1).argmax(dim=1).numpy(), (24, 24)), axis=1)
    outside = np.abs(hottest - corners[1:80:2] - 2.5).max(axis=1) - 2.5
    assert (outside < 4).mean() >= 0.9  # the map's cells are 4 px wide. By chance, a quarter would be


def test_an_auroc_that_rests_on_one_sick_patient_says_next_to_nothing():
    table = table_of((np.arange(301) == 200).astype(int), np.linspace(-3, 3, 301))
    low, high = figures.estimates_of(table)["auroc/1"].interval()
    assert (low < 0.3, high > 0.9) == (True, True)
