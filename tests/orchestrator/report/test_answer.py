import numpy as np

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import first_screen, said, sheet, stored, truth
from trainables.evaluation.predictions import Predictions

TRUTH = truth()
LABELS = TRUTH.labels


def report(cnn, jem, regression):
    comparison = ModelComparison(("well", "ill"))
    comparison.add_model("cnn", [stored(TRUTH, cnn)], method="classifier")
    comparison.add_model("jem", [stored(TRUTH, jem)], method="jem")
    comparison.add_baseline("logistic regression", stored(TRUTH, regression))
    return report_of(comparison, "title")


def test_a_constant_guess_wins_no_praise_and_a_better_baseline_is_named():
    constant = Predictions(np.tile(np.log([1 - LABELS.mean(), LABELS.mean()]), (len(LABELS), 1)), {})
    screen = first_screen(report(constant, jem=said(LABELS, 0.8, sharpness=5), regression=said(LABELS, 1.8, 1)))
    assert "cnn gives every test image the class well" in screen["No better than a constant guess."]
    assert "jem" not in screen["No better than a constant guess."]
    assert screen["Honest confidence."].startswith("jem has an ECE")
    assert "Not ranked: cnn (0.000)" in screen["Honest confidence."]
    assert "In accuracy, logistic regression" in screen["A baseline is better."]
    assert "temperature" not in " ".join(screen.values())


def test_a_temperature_competes_in_the_ece_alone():
    screen = first_screen(report(said(LABELS, 2, 0, 0.2), said(LABELS, 1, 1, 9), said(LABELS, 0.4, 2, 3)))
    assert "the best baseline, cnn + temperature" in screen["Honest confidence."]
    assert "It beats the best baseline, logistic regression" in screen["Telling the classes apart."]


def test_a_calibration_that_ships_stands_beside_the_raw_figures_in_place_of_the_temperature():
    cnn, jem = (said(LABELS, 2, seed, sharpness=0.2, calibrated=True) for seed in (0, 1))
    document = report(cnn, jem, said(LABELS, 0.4, 2, 3))
    row = sheet(document, "calibration")[0]
    assert float(row["ECE, raw"]) > 0.2 > 0.08 > float(row["ECE, calibrated"])
    assert float(row["change in ECE high"]) < 0
    assert f"cnn ({float(row['ECE, calibrated']):.3f})" in first_screen(document)["Honest confidence."]
    assert "temperature" not in " ".join(first_screen(document).values())
    assert "cnn + temperature" in [row["model"] for row in sheet(document, "headline")]  # where programs read it
