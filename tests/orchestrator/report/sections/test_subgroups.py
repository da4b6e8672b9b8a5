import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import first_screen, said, sheet, stored, truth

SITES = np.array(["north"] * 296 + ["south"] * 296 + ["island"] * 8)
TRUTH = truth(600, groups={"site": SITES})


def report(predictions):
    return report_of(ModelComparison(["well", "ill"]).add_model("cnn", [stored(TRUTH, predictions)]), "title")


def test_a_real_gap_is_on_the_first_screen_and_a_small_group_says_so():
    predictions = said(TRUTH.labels, np.where(SITES == "south", 0.5, 2.5))
    document = report(predictions)
    rows = {row["group"]: row for row in sheet(document, "subgroups")}
    for site in ("north", "south"):
        area = roc_auc_score(TRUTH.labels[site == SITES], predictions.probabilities[site == SITES, 1])
        assert float(rows[f"site: {site}"]["AUROC"]) == pytest.approx(area)
    assert [name for name, row in rows.items() if row["remark"] == "too small"] == ["site: island"]
    assert "AUROC" in [row["metric"] for row in sheet(document, "subgroups-gaps")]
    verdict = first_screen(document)["Subgroups (site)."]
    assert verdict.startswith("Where site is")
    assert verdict.endswith("1 group is too small to judge.")


def test_equal_groups_raise_no_alarm():
    document = report(said(TRUTH.labels, 1.5, sharpness=1.5))
    assert first_screen(document)["Subgroups (site)."].startswith("No gap survives the correction for 4 comparisons.")
    assert "subgroups-gaps.csv" not in document.sheets()


def test_each_finding_has_its_auroc_within_a_view():
    known = truth(findings=2, groups={"view": (views := np.repeat(["AP", "PA"], 200))})
    predictions = said(known.labels, 1.5)
    document = report_of(ModelComparison(["Mass", "Edema"]).add_model("cnn", [stored(known, predictions)]), "title")
    area = roc_auc_score(known.labels[views == "AP", 0], predictions.probabilities[views == "AP", 0])
    assert float(sheet(document, "subgroups-auroc-1")[0]["view: AP"]) == pytest.approx(area)
