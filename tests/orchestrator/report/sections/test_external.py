from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import first_screen, said, sheet, stored, truth
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import PredictionTable


def test_the_drop_is_over_the_findings_that_both_sets_can_score():
    here, there = truth(findings=2), truth(findings=2, seed=1, source="rural")
    there.labels[:, 1] = -1
    internal = said(here.labels, [2, 0])
    sets = {
        "rural": PredictionTable(there, said(there.labels, 0.7, 3)),
        "twin": PredictionTable(replace(here, source="twin"), internal),
    }
    document = report_of(
        ModelComparison(["Mass", "Edema"]).add_model("cnn", [stored(here, internal, external=sets)]), "t"
    )

    rows = {row["set"]: row for row in sheet(document, "external")}
    inside = roc_auc_score(here.labels[:, 0], internal.probabilities[:, 0])
    outside = roc_auc_score(there.labels[:, 0], sets["rural"].probabilities[:, 0])
    assert float(rows["rural"]["drop"]) == pytest.approx(inside - outside)
    assert float(rows["twin"]["drop low"]) < 0 < float(rows["twin"]["drop high"])  # other patients are not paired
    rural, twin = first_screen(document)["Elsewhere."].split(" On ")
    assert f"a drop of {inside - outside:.3f}" in rural
    assert "no clear change" in twin


@pytest.mark.parametrize("findings", [0, 2])
def test_a_set_of_healthy_images_that_are_called_ill_stands_against_the_model(findings):
    here, there = truth(findings=findings), truth(40, findings, source="kids")
    there.labels[:] = 0
    sets = {"kids": said(there.labels + 1, 4), "adults": said(there.labels, 4)}

    def screen(name):
        run = stored(here, said(here.labels, 4), external={name: PredictionTable(there, sets[name])})
        return first_screen(report_of(ModelComparison(["Mass", "Edema"]).add_model("cnn", [run]), "t"))

    failing, holding = screen("kids"), screen("adults")
    assert "specificity for Edema is 0." in failing["It fails elsewhere."]
    assert "on kids, against" in " ".join(text for lead, text in failing.items() if lead != "It fails elsewhere.")
    assert "It fails elsewhere." not in holding
    assert "On adults, whose images all have one label, cnn has a specificity of" in holding["Elsewhere."]


def test_of_three_classes_a_healthy_set_has_each_diseases_specificity_and_all_models_share_one_alarm():
    def sure_of(labels):
        return Predictions(np.log(0.05 + 0.85 * np.eye(3)[labels]), {})

    here = replace(truth(), labels=np.arange(400) % 3, positive=None)
    there = replace(truth(40, source="kids"), labels=np.zeros(40, int), positive=None)
    run = stored(here, sure_of(here.labels), external={"kids": PredictionTable(there, sure_of(there.labels + 2))})
    comparison = ModelComparison(["normal", "covid", "viral"]).add_model("cnn", [run]).add_model("jem", [run])
    document = report_of(comparison, "t")
    screen, (alarm,) = first_screen(document), document.alarms
    assert all(words in alarm for words in ("For cnn, ", "specificity for viral is 0.000", "for jem too"))
    assert "specificity for covid of 1.000" in screen["Elsewhere."]
    assert "sensitivity" not in screen["Elsewhere."]
    assert "images with covid" in screen["In numbers."]
    assert "normal" not in screen["In numbers."]
