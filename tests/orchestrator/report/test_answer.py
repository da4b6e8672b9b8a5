import numpy as np
from scipy.special import log_softmax

from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.comparison import Comparison
from orchestrator.report.predictions import report_of
from trainables.evaluation.model_results import GroundTruth, ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions

LABELS = (np.arange(1000) < 430).astype(int)
CONSTANT = np.tile(np.log([0.57, 0.43]), (1000, 1))


def logits(skill, seed, sharpness=1):
    return sharpness * (np.random.default_rng(seed).normal(size=(1000, 2)) + skill * np.eye(2)[LABELS])


def first_screen(cnn, jem, regression):
    def stored(values):
        predictions = Predictions(log_softmax(values, axis=1), {})
        results = ModelResults("msp", LABELS, predictions, SplitPredictions(predictions, {}))
        return StoredPredictions(GroundTruth(LABELS, np.arange(1000), {}), results)

    comparison = Comparison(("well", "ill"))
    comparison.add_model("cnn", [stored(cnn)], method="classifier").add_model("jem", [stored(jem)], method="jem")
    comparison.add_baseline("logistic regression", stored(regression))
    return {paragraph.lead: paragraph.text for paragraph in report_of(comparison, "title").answer}


def test_a_constant_guess_wins_no_praise_and_a_better_baseline_is_named():
    said = first_screen(cnn=CONSTANT, jem=logits(0.8, 0, sharpness=5), regression=logits(1.5, 1))
    assert "cnn gives every test image the class well" in said["No better than a constant guess."]
    assert "jem" not in said["No better than a constant guess."]
    assert said["Honest confidence."].startswith("jem has an ECE")
    assert "Not ranked: cnn (0.000)" in said["Honest confidence."]
    assert "In accuracy, logistic regression" in said["A baseline is better."]
    assert "temperature" not in " ".join(said.values())


def test_a_temperature_competes_in_the_ece_alone():
    said = first_screen(cnn=logits(2, 0, sharpness=0.2), jem=logits(1, 1, sharpness=9), regression=logits(0.4, 2))
    assert "the best baseline, cnn + temperature" in said["Honest confidence."]
    assert "It beats the best baseline, logistic regression" in said["Telling the classes apart."]
