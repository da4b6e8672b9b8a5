from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import first_screen, said, sheet, stored, truth


def test_each_finding_has_a_row_with_its_paired_difference():
    labels = truth(findings=4).labels
    labels[::3, 0], labels[:, 3] = -1, 0  # some are unknown, and nobody has the last
    known = replace(truth(findings=4), labels=labels)
    weak, strong = said(labels, 0.3, 1), said(labels, [2.5, 1.5, 0, 0], 2)
    comparison = ModelComparison(["Mass", "Edema", "Nodule", "Hernia"])
    comparison.add_model("weak", [stored(known, weak)], method="classifier").add_model(
        "strong", [stored(known, strong)]
    )
    document = report_of(comparison, "title")

    rows = sheet(document, "findings-auroc")
    assert [row["finding"] for row in rows] == [*comparison.classes, "Mean"]
    for number, row in enumerate(rows[:3]):
        asked = labels[:, number] != -1
        areas = [roc_auc_score(labels[asked, number], one.probabilities[asked, number]) for one in (weak, strong)]
        assert [float(row["weak"]), float(row["strong"])] == pytest.approx(areas)
        assert float(row["strong minus weak"]) == pytest.approx(areas[1] - areas[0])
        assert int(row["images with it"]) == (labels[:, number] == 1).sum()
    assert float(rows[0]["strong minus weak low"]) > 0
    assert rows[3]["strong"] == ""
    assert float(rows[4]["strong"]) == pytest.approx(np.mean([float(row["strong"]) for row in rows[:3]]))

    screen = first_screen(document)
    assert screen["Each finding."].endswith("for Mass. It is not clearly above chance for Nodule.")
    assert "cannot score Hernia" in screen["Take care."]
    assert "accuracy" not in sheet(document, "headline")[0]
