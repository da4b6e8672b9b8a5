"""The positive class, from a sweep's data to its report and its pulled model."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from sklearn.metrics import average_precision_score

from jemsweep import InputError, audit, compare, evaluate, load
from orchestrator.records.storage import Records
from orchestrator.report.page import Report
from orchestrator.report.results import Results
from orchestrator.search.summary import status
from orchestrator.tracking import winners
from tests.orchestrator.export.conftest import chests
from tests.orchestrator.tracking.test_winners import only_run
from tests.reports import sheet
from tests.samples import tiny_sweep
from trainables.inference.manifest import read_manifest

FIGURES = ("ap", "sensitivity", "specificity", "ppv", "npv", "slope", "intercept", "oe")


@pytest.fixture
def sweep_of(jemsweep):
    """A sweep on a disease and a healthy class of these names."""

    def sweep_of(ill, well, objective="val/loss", name="tiny", **data):
        images, findings = chests(400, 0, (0.3,))
        if not Path("own.npz").exists():
            np.savez("own.npz", images=images, labels=np.where(findings[:, 0], ill, well))
        return tiny_sweep(
            name=name,
            data={"path": str(Path("own.npz").absolute()), "split": {"val": 0.3}} | data,
            ood={},
            models={"m": {"method": "classifier", "network": "mlp", "epochs": 2, "warmup": 0, "lr": 3e-3}},
            search={"trials": 1, "objective": objective, "halving": False},
        )

    return sweep_of


def report_of(sweeps):
    records = Records(sweeps, "tiny")
    return Report(Results(records, records.read_sweep(), records.read_trials().values()))


def assert_about(metrics, name):
    for figure in ("val/ap", "test/calibrated/ap", *(f"test/{figure}" for figure in FIGURES)):
        assert metrics.get(figure) == (metrics[f"{figure}/{name}"] if name else None), figure


def test_the_disease_has_the_figures_and_one_threshold_though_it_comes_first(sweep_of, drive, sweeps, jemsweep):
    (trial,) = drive(sweep_of("Covid-19", "No_findings", "val/ap"), sweeps)["trials"]
    assert_about(trial["metrics"], "Covid-19")
    assert trial["metrics"]["test/sensitivity/No_findings"] == trial["metrics"]["test/specificity"]
    assert jemsweep("data tiny --json")["positive"] == "Covid-19"

    jemsweep("pull tiny --model m --to best")
    assert evaluate("best")["test/ppv"] == pytest.approx(trial["metrics"]["test/ppv/Covid-19"])
    report = report_of(sweeps)
    (row,) = [row for row in sheet(report, "classes") if row["model"] == "m"]
    ((name, points),) = read_manifest(Path("best")).fitted.operating_points.items()
    (threshold,) = load("best", sensitivity=0.9).policy.operating_points.values()
    assert row["class"] == name == "Covid-19"
    assert [float(row["threshold"]), points["sensitivity 0.9"]] == pytest.approx([threshold] * 2, abs=1e-4)
    assert f"| Covid-19 | {threshold:.6g} |" in Path("best/MODEL_CARD.md").read_text()
    assert {row["class"] for row in sheet(report, "clinical")} == {"Covid-19"}

    refusal = jemsweep("predict best own.npz --sensitivity 0.99 --out p.csv", 2)
    assert re.search(r"cannot be promised for Covid-19 \(\d+\).* takes 99", " ".join(refusal.split()))


def test_where_the_names_do_not_tell_it_is_said_later_with_no_training(sweep_of, drive, sweeps, jemsweep):
    with pytest.raises(InputError, match=r"val/ap, which is about the positive class.*data\.positive"):
        drive(sweep_of("left", "right", "val/ap"), sweeps)
    (first,) = drive(sweep_of("left", "right"), sweeps)["trials"]
    assert_about(first["metrics"], None)
    assert jemsweep("data tiny --json")["positive"] is None
    assert "average precision for right" in sheet(report_of(sweeps), "classification")[0]
    jemsweep("pull tiny --model m --to best")
    with pytest.raises(InputError, match="--positive"):
        load("best", sensitivity=0.9)

    for name in ("right", "left"):
        (trial,) = drive(sweep_of("left", "right", positive=name), sweeps)["trials"]
        assert trial["seconds"] == first["seconds"]
        assert_about(trial["metrics"], name)
    jemsweep("pull tiny --model m --to best")
    assert_about(read_manifest(Path("best")).metrics, "left")
    assert list(load("best", sensitivity=0.9).policy.operating_points) == [0]

    drive(sweep_of("left", "right", name="other", positive="right"), sweeps)
    assert "--positive" in jemsweep("compare tiny other", 2)
    found = compare("tiny", "other", positive="right").metrics["tiny/m"]
    assert [found["test/ap"], found["val/ap"]] == pytest.approx(
        [first["metrics"][f"{one}/ap/right"] for one in ("test", "val")]
    )


def test_another_positive_class_scores_the_trials_again_if_it_steers(sweep_of, drive, sweeps):
    for name in ("right", "left"):
        drive(sweep_of("left", "right", "val/ap", positive=name), sweeps)
        best = Records(sweeps, "tiny").read_trial("m-000").best
        assert best.score == best.metrics[f"val/ap/{name}"]


@pytest.mark.parametrize(("first", "positive"), [("Covid", "Covid"), ("left", None)])
def test_what_the_release_stored_is_about_the_disease_too(first, positive, sweeps, tmp_path):
    """Its second class gets the name of a healthy one, or one that does not tell."""
    release = Path(__file__).parents[1] / "formats/59d92a8"
    for file in (*release.glob("sweeps/halfway/**/*.json"), *release.glob("pulled/**/*.json")):
        renamed = re.sub(r'(["/])clear"', rf'\1{first}"', file.read_text())
        renamed = re.sub(r'(["/])shadow"', r'\1normal"' if positive else r'\1right"', renamed)
        (copy := tmp_path / file.relative_to(release)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(renamed)
    model = json.loads((file := tmp_path / "pulled/halfway/model.json").read_text())
    recorded = model["metrics"] | json.loads((tmp_path / "pulled/halfway.json").read_text())["metrics"]
    file.write_text(json.dumps(model | {"metrics": recorded}))  # as if it had been tested
    for figure in ("val/ap", "test/ap", "test/oe", "test/ppv", "test/group/sex/F/sensitivity"):
        assert read_manifest(file.parent).metrics.get(figure) == (positive and recorded[f"{figure}/{positive}"])
    shown = next(trial for trial in status(Records(sweeps, "halfway"))["trials"] if trial["id"] == "cnn-000")
    assert shown["metrics"].get("val/ap") == (positive and recorded[f"val/ap/{positive}"])


def test_mlflow_loses_the_releases_figures_and_report_of_the_second_class(
    sweep_of, drive, sweeps, new_mlflow, jemsweep, monkeypatch
):
    drive(sweep_of("left", "right", positive="right"), sweeps)
    records = Records(sweeps, "tiny")
    records.write_sweep(replace(records.read_sweep(), report="stored"))
    sweeps.write(records.report_key(True), b"about the second class")
    new_mlflow(sweeps.root)
    jemsweep("sync tiny")
    client = MlflowClient(f"sqlite:///{sweeps.root}/mlflow.db")
    client.delete_tag(only_run(client).info.run_id, "jemsweep.positive")

    stored = json.loads(sweeps.read("tiny/sweep.json")) | {"format": 3}
    del stored["document"]["data"]["positive"], stored["positive"], stored["report_is_outdated"]
    stored["preprocessing"]["m"]["reading"] = 3
    sweeps.write("tiny/sweep.json", json.dumps(stored).encode())
    trial = json.loads(sweeps.read(records.trial_key("m-000")))
    del trial["memory_grant"]
    sweeps.write(records.trial_key("m-000"), json.dumps(trial).encode())

    monkeypatch.setattr(winners, "write_report", lambda records, page, *_: page.write_text("made anew"))
    jemsweep("sync tiny")
    run = only_run(client)
    assert {"test/ap", "test/ap/left"} & run.data.metrics.keys() == {"test/ap/left"}
    assert Path(client.download_artifacts(run.info.run_id, "report.html", ".")).read_text() == "made anew"


def test_an_audit_is_about_the_class_that_is_asked_for_or_names_each():
    random = np.random.default_rng(0)
    cat, sex = random.random(200) < 0.3, random.choice(["F", "M"], 200)
    p = (0.3 * cat + 0.7 * random.random(200)).round(3)
    frame = pd.DataFrame({"label": np.where(cat, "cat", "dog"), "p_cat": p, "p_dog": 1 - p, "sex": sex})
    asked, unnamed = audit(frame, positive="cat", threshold=0.4), audit(frame)
    assert (asked["positive"], asked["thresholds"], unnamed["positive"]) == ("cat", {"cat": 0.4}, None)
    assert asked.metrics["ap"] == unnamed.metrics["ap/cat"] == pytest.approx(average_precision_score(cat, p))
    assert asked.metrics["sensitivity"] == pytest.approx((p[cat] > 0.3999).mean(), abs=0.02)
    assert not [name for name in unnamed.metrics if name.endswith(FIGURES)]
    with pytest.raises(InputError, match="--positive"):
        audit(frame, threshold=0.4)
