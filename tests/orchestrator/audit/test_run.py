"""Whole audits, from Python and from the command line."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, recall_score, roc_auc_score

from jemsweep import InputError, audit


@pytest.fixture
def frame():
    """Two images to a patient. The model is no use at the site `<b>south`."""
    random, patient = np.random.default_rng(0), np.arange(600) // 2
    ill, south = random.integers(0, 2, 300)[patient], patient % 3 == 0
    return pd.DataFrame(
        {
            "image": [f"{number}.png" for number in range(600)],
            "Patient ID": patient,
            "Patient Gender": random.choice(["F", "Male", "m"], 300, p=[0.5, 0.3, 0.2])[patient],
            "Age": random.integers(20, 82, 300)[patient],
            "clinic": np.where(south, "<b>south", "north"),
            "label": ill,
            "p": expit(np.where(south, 0, 3) * (ill - 0.5) + random.normal(size=600)),
        }
    )


def test_each_subgroup_is_scored_at_the_shared_threshold(frame):
    found = audit(frame, group="clinic", threshold=0.4)
    subsets = {"sex/Male": frame["Patient Gender"] != "F", "age/40-59": frame["Age"].between(40, 59)}
    for name, rows in (subsets | {"clinic/north": frame["clinic"] == "north"}).items():
        label, p = frame["label"][rows], frame["p"][rows]
        assert found.metrics[f"group/{name}/auroc"] == pytest.approx(roc_auc_score(label, p))
        assert found.metrics[f"group/{name}/sensitivity"] == pytest.approx(recall_score(label, p >= 0.4))
        assert found.metrics[f"group/{name}/patients"] == rows.sum() / 2
    assert {gap["column"] for gap in found.gaps} == {"clinic"}
    assert found["too_small"] == ["group/age/80 and over"]


def test_the_order_of_the_rows_decides_nothing(frame):
    frame = frame[["image", "Patient ID", "label", "p"]][:100]
    assert audit(frame.sample(frac=1, random_state=0)).intervals["auroc"] == audit(frame).intervals["auroc"]


def test_test_rows_are_scored_at_the_threshold_of_the_validation_rows(frame):
    frame = frame[["Patient ID", "label", "p"]].assign(split=np.repeat(["Train", "valid", "test"], [201, 198, 201]))
    found, test = audit(frame, sensitivity=0.8), frame[399:]
    threshold = np.quantile(frame[201:399].query("label == 1")["p"], 0.2, method="higher")
    assert found.metrics["auroc"] == pytest.approx(roc_auc_score(test["label"], test["p"]))
    assert found["thresholds"]["1"] == pytest.approx(threshold, abs=0.02)
    assert found.metrics["sensitivity"] == recall_score(test["label"], test["p"] >= found["thresholds"]["1"])
    assert [caution[:38] for caution in found.cautions] == ["1 of the scored patients have training"]


def test_files_are_paired_by_image_and_by_class(frame):
    one = frame[["image", "label"]].assign(p_0=1 - frame["p"], p_1=frame["p"])[:100]
    other = one[["image"]].assign(label=np.where(one["label"], "a", "b"), p_a=one["p_1"] ** 2, p_b=1 - one["p_1"] ** 2)
    other = other[5:].sample(frac=1, random_state=0)
    found = audit({"one": one, "other": other})
    differences = {row["metric"]: row for row in found.differences}
    assert found.metrics["images"] == 95
    assert [differences["auroc"][end] for end in ("difference", "low", "high")] == pytest.approx([0, 0, 0])
    assert differences["oe"]["high"] < 0

    with pytest.raises(InputError, match=r"different labels in 1 row, the first being '7\.png'"):
        audit([one, one.assign(label=one["label"] ^ (one.index == 7))])
    with pytest.raises(InputError, match="no image in common"):
        audit([one[:50], one[50:]])


def test_a_scale_is_for_the_files_that_do_not_show_their_own(frame):
    frame = frame[["image", "label", "p"]][:100]
    sheets = {"plain": frame, "percent": frame.assign(p=100 * frame["p"]), "other": frame.assign(p=3 * frame["p"])}
    briers = [model["metrics"]["brier"] for model in audit(sheets, scale="logit").models.values()]
    right = [brier_score_loss(frame["label"], p) for p in (frame["p"], frame["p"], expit(3 * frame["p"]))]
    assert briers == pytest.approx(right)


def test_it_warns_of_a_column_that_predicts_the_label_and_of_a_model_that_is_backwards(frame):
    site = np.where(frame["label"] ^ (frame.index < 40), "a", "b")
    cautions = " ".join(audit(frame[["label"]].assign(p=1 - frame["p"], site=site)).cautions)
    assert "'site' alone predicts the label" in cautions
    assert "clearly worse than guessing" in cautions


def test_one_label_for_all_is_refused(frame):
    with pytest.raises(InputError, match="same label"):
        audit(frame.assign(label=1))


def test_the_command_writes_the_page_with_no_torch_ray_or_store(frame, tmp_path):
    frame.drop(columns=["Age", "Patient Gender"]).to_csv(tmp_path / "a.csv")
    script = """
import sys
sys.modules.update(dict.fromkeys(["ray", "optuna", "mlflow", "boto3", "orchestrator.store"]))
from orchestrator.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""
    command = [sys.executable, "-c", script, "audit", "a.csv", "--group", "clinic", "--out", "r.html", "--json"]
    printed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    page = (tmp_path / "r.html").read_text()
    assert printed["metrics"]["auroc"] == pytest.approx(roc_auc_score(frame["label"], frame["p"]))
    assert f"{printed['metrics']['auroc']:.3f}" in page
    assert "&lt;b&gt;south" in page
    assert "<b>south" not in page
