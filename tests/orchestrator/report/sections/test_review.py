from dataclasses import replace

import numpy as np
import pytest

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.predictions import report_of
from tests.reports import said, sheet, stored, truth


@pytest.mark.parametrize("findings", [0, 2])
def test_passing_the_wrong_images_to_a_person_leaves_no_error(findings):
    known = truth(200, findings)
    wrong = said(known.labels, 1).log_probabilities.argmax(axis=-1) != known.labels
    passed, early = wrong.reshape(200, -1).any(axis=1), np.arange(200) < 100
    predictions = replace(said(known.labels, 1), flags={"foreign": passed & early, "unsure": passed & ~early})
    document = report_of(ModelComparison(["a", "b"]).add_model("cnn", [stored(known, predictions)]), "title")
    (row,) = sheet(document, "review-errors")
    assert float(row["error with no review"]) == pytest.approx(wrong.mean())
    assert float(row["error on the rest"]) == 0
    assert float(row["share passed to a person"]) == passed.mean()
