import numpy as np
import pytest

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import first_screen, said, sheet, stored, truth

TRUTH = truth(200, foreign_patients={"near": np.arange(200), "far": np.arange(200)})


def model(own, seed, **distances):
    """Each score of a `far` image lies this far under a familiar one's. Only `msp` sees the steering set `near`."""
    random = np.random.default_rng(seed)

    def scored(shifts):
        return said(TRUTH.labels, 1.5, **{name: random.normal(size=200) - shifts.get(name, 0) for name in distances})

    return [stored(TRUTH, scored({}), {"far": scored(distances), "near": scored({"msp": 9})}, own)]


def report(logpx):
    comparison = ModelComparison(("well", "ill"), steered={"near": True, "far": False})
    comparison.add_model("cnn", model("msp", 0, msp=-1, knn=1.5), method="classifier")
    return report_of(comparison.add_model("jem", model("logpx", 1, logpx=logpx, knn=0.1), method="jem"), "title")


@pytest.mark.parametrize(("logpx", "verb"), [(4, "beats"), (1.5, "is not clearly different from"), (0.7, "loses to")])
def test_a_jem_is_held_against_the_classifiers_best_score_and_not_its_own(logpx, verb):
    verdict = first_screen(report(logpx))["Does a JEM’s density help?"]
    assert f" {verb} the plain classifier’s best score, cnn’s knn" in verdict


def test_all_scores_are_ranked_on_the_sets_that_did_not_steer():
    document = report(logpx=0.7)
    ranking = [(row["model"], row["score"]) for row in sheet(document, "ood-ranking")]
    assert ranking == [("cnn", "knn"), ("jem", "logpx (own)"), ("jem", "knn"), ("cnn", "msp (own)")]
    screen = first_screen(document)
    assert "The best of all the models’ scores is cnn’s knn" in screen["Noticing foreign images (far)."]
    assert "more familiar than the test images: cnn’s msp on far" in screen["Take care."]
