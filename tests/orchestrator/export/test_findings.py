from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from jemsweep import calibrate, evaluate, load
from trainables.inference.manifest import read_manifest
from trainables.inference.serving import output_columns


def test_several_findings_are_tested_pulled_predicted_and_calibrated(save_chests, sweep_on, jemsweep):
    two = {"shares": (0.3, 0.4), "strength": 25}
    save_chests("own.npz", 1200, **two)
    images, labels = save_chests("new.npz", 800, seed=1, **two)
    (finished,) = sweep_on("own.npz")["trials"]
    (trial,) = sweep_on("own.npz", tests={"elsewhere": {"path": str(Path("new.npz").absolute())}})["trials"]
    assert trial["seconds"] == finished["seconds"]  # the external set came later, and nothing was trained again
    jemsweep("pull tiny --model m --to best")
    first, second = read_manifest(Path("best")).classes

    found = evaluate("best", predictions="p.csv")
    assert found == pytest.approx({name: value for name, value in trial["metrics"].items() if name.startswith("test/")})
    written = pd.read_csv("p.csv")
    assert found[f"test/auroc/{second}"] == pytest.approx(
        roc_auc_score(written[f"label_{second}"], written[f"p_{second}"])
    )

    rows = load("best").predict(images)
    assert list(rows)[1:] == list(output_columns(read_manifest(Path("best"))))
    p = rows[[f"p_{first}", f"p_{second}"]].to_numpy()
    assert trial["metrics"]["external/elsewhere/auroc"] == pytest.approx(roc_auc_score(labels, p))
    points = read_manifest(Path("best")).fitted.operating_points
    called = p >= [points[name]["called from"] for name in (first, second)]
    assert list(rows.predicted) == ["|".join(np.array([first, second])[row]) for row in called]
    assert (called & (labels == 1)).sum(axis=0) / labels.sum(axis=0) == pytest.approx(0.9, abs=0.06)
    assert rows.predicted.equals(load("best", sensitivity=0.9).predict(images).predicted)
    assert rows.predicted.equals(load("best", calibrated=True).predict(images).predicted)
    assert (rows.unsure_of != "").equals(rows.reason.str.contains("unsure"))
    assert rows.reason[~labels.any(axis=1)].str.contains("foreign").mean() < 0.1  # a healthy chest

    sensitive = load(calibrate("best", "new.npz", "here"), calibrated=True, sensitivity=0.95).predict(images)
    for number, name in enumerate((first, second)):
        called = sensitive.predicted.map(lambda names, name=name: name in names.split("|"))
        assert 0.95 <= called[labels[:, number] == 1].mean() < 0.96
    rare = load("best", prevalence={first: 0.01}).predict(images)
    assert (rare[f"p_{first}"] < rows[f"p_{first}"]).all()
    assert np.allclose(rare[f"p_{second}"], rows[f"p_{second}"])
