from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from orchestrator.report.blocks import Objection, Plots
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from orchestrator.report.short_answer import Scored, short_form
from tests.reports import first_screen, said, sheet, stored, truth
from trainables.evaluation.figures import estimates_of
from trainables.evaluation.operating_points import Goal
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


def alone(goal=None, **models):
    comparison = ModelComparison(("well", "ill"), **({"goal": goal} if goal else {}))
    for name, predictions in models.items():
        comparison.add_model(name, [stored(TRUTH, predictions)])
    return report_of(comparison, "title")


def as_if_rare(predictions):
    """In the same order, but never with `ill` as the likeliest class."""
    risk = predictions.probabilities[:, 1] / 500
    return Predictions(np.log(np.stack([1 - risk, risk], axis=1)), {})


def test_a_good_model_of_a_rare_disease_leads_and_all_its_counts_agree():
    good = as_if_rare(said(LABELS, 2.3))
    document = alone(weak=said(LABELS, 0.6, 1), good=good)
    which, how_sure, _, numbers = document.in_short
    assert not document.alarms
    assert which.startswith("The model to use is good,")
    lead = -float(sheet(document, "differences")[0]["difference"])
    assert f"its lead over weak is {lead:.3f} (" in how_sure
    assert f"with a lead of {lead:.3f} (" in first_screen(document)["Telling the classes apart."]

    called = good.probabilities[:, 1] >= float(numbers.partition("threshold of ")[2].partition(",")[0])
    found, missed, false = (
        int(side.sum()) for side in (called[LABELS == 1], ~called[LABELS == 1], called[LABELS == 0])
    )
    assert f"finds {found} of the {LABELS.sum()} images with ill" in numbers
    row = sheet(document, "classes")[1]
    assert [int(row[name]) for name in ("found", "missed", "false alarms")] == [found, missed, false]
    assert float(row["NPV"]) == pytest.approx(1 - LABELS[~called].mean())
    plots = [plot for section in document.sections for group in section.all(Plots) for plot in group.plots]
    axes = Figure().add_subplot()
    next(plot for plot in plots if plot.caption == "Confusion matrix: good").draw(axes)
    assert [int(text.get_text()) for text in axes.texts[:3]] == [found, missed, false]


def test_a_lead_that_cannot_be_written_is_no_lead():
    one = said(LABELS, 1.5)
    noise = np.random.default_rng(1).normal(size=(len(LABELS), 1)) * [0, 1e-3]
    document = alone(one=one, other=Predictions(one.log_probabilities + noise, {}))
    assert 0 < abs(float(sheet(document, "differences")[0]["difference"])) < 0.0005
    assert "as the data cannot tell them apart" in document.in_short[0]
    assert "best" not in " ".join(first_screen(document).values())


def test_thresholds_can_be_set_for_a_specificity():
    document = alone(Goal("specificity", 0.95), cnn=said(LABELS, 1.5))
    assert 0.95 <= float(sheet(document, "classes")[0]["specificity"]) < 0.96
    assert "same 400 test images, for a specificity of 95%" in document.sections[-1].blocks[0].text


def test_a_baseline_that_keeps_up_stands_against_the_model():
    document = report(said(LABELS, 2), said(LABELS, 1), said(LABELS, 1.95))
    assert "does nearly as well or better, which is a warning sign" in document.in_short[2]


def test_the_short_form_of_a_set_with_one_class():
    table = stored(replace(TRUTH, labels=0 * LABELS), said(1 + 0 * LABELS, 9)).table
    thresholds = np.array([0.5, 0.5])
    scored = Scored("cnn", ("well", "ill"), table, estimates_of(table, thresholds), thresholds)
    which, _, against, _, numbers = short_form(scored, [Objection("it is slow"), Objection("it fails", grave=True)])
    assert which.startswith("Do not rely on cnn")
    assert against == "Against trusting it: it fails; it is slow."
    assert "clears 0 of the 400 images without ill" in numbers


def test_an_audit_raises_the_alarm_for_a_constant_guess(jemsweep):
    Path("flat.csv").write_text("y_true,y_score\n" + "".join(f"{label},0.2\n" for label in LABELS))
    found = jemsweep("audit flat.csv --specificity 0.8 --json")
    assert found["alarms"][0].startswith("No better than a constant guess.")
    assert found["answer"][0].startswith("Use no model here")
    assert found["metrics"]["specificity"] == 1
    assert "give --sensitivity or --specificity" in jemsweep("audit flat.csv --specificity 0.8 --sensitivity 0.8", 2)
