"""The report of a study that changed course, was overruled and was then damaged."""

import json
from pathlib import Path

import numpy as np
import pytest

from orchestrator.records.storage import Records
from orchestrator.report.blocks import Table
from orchestrator.report.page import Report, packed_headline
from orchestrator.report.results import Results
from orchestrator.store import open_store
from tests.reports import first_screen, sheet
from tests.samples import tiny_document, tiny_sweep
from trainables.training.progress import short


def study(**search):
    search = {"trials": 2, "objective": "val/loss", "halving": False, "folds": 2} | search
    cnn = tiny_document()["models"]["cnn"] | {"augment": {"flip": True, "rotate": 10}}
    return tiny_sweep(ood={}, models={"cnn": cnn}, search=search)


def report_of(records):
    results = Results(records, records.read_sweep(), records.read_trials().values())
    return results, Report(results)


def test_folds_changes_an_overruled_winner_and_damage(drive, sweeps):
    records = Records(sweeps, "tiny")
    first = drive(study(), sweeps)["best"]["cnn"]
    (other,) = {"cnn-000", "cnn-001"} - {first}
    seen = drive(study(objective="val/ece"), sweeps, winners=(other,))
    results, report = report_of(records)

    assert "search.objective val/loss → val/ece" in sheet(report, "changes")[0]["change"]
    earlier = {row["trial"]: row["trained under an earlier objective"] for row in sheet(report, "trials")}
    assert earlier[first] == earlier[other] == "val/loss"
    cautions = first_screen(report)["Take care."]
    assert f"{other} won by a person’s choice" in cautions
    assert "2 trained models have met the test set" in cautions
    methods = next(section for section in report.sections if section.id == "methods").blocks[0].text
    assert "chosen by hand, and its epoch on validation data by val/loss" in methods
    assert "cross-validated on 2 folds" in methods
    assert "augmented at random (flip and rotate 10)" in methods
    assert "The data, scikit-learn’s digits, held" in methods
    assert f"The chosen values were lr {short(results.winners['cnn'].params['lr'])}." in methods
    assert "validation images, for a sensitivity of 90%" in methods
    assert all(table.title for section in report.sections for table in section.all(Table))

    folds = {row["fold"]: row for row in sheet(report, "folds")}
    recorded = [line["metrics"]["val/auroc"] for line in seen["trials"] if line["id"].startswith(f"{other}-f")]
    assert [float(folds[name]["AUROC"]) for name in results.record.folds] == pytest.approx(recorded)
    assert float(folds["standard deviation"]["AUROC"]) == pytest.approx(np.std(recorded, ddof=1))
    splits = results.record.overview["splits"]
    assert int(folds["pooled"]["images"]) == splits["train"]["images"] + splits["val"]["images"]
    row = json.loads(packed_headline(results, report))["rows"][0]
    own = next(line["metrics"] for line in seen["trials"] if line["id"] == other)
    assert row["trials"] == [other]
    assert row["metrics"]["test/calibrated/ece"]["value"] == pytest.approx(own["test/calibrated/ece"])
    assert row["metrics"]["folds/auroc"]["value"] == float(folds["pooled"]["AUROC"])

    (file,) = Path("sweeps/tiny/trials", other).glob("predictions-*.npz")
    file.write_bytes(file.read_bytes()[:1000])
    _, damaged = report_of(records)
    alarm = first_screen(damaged)["Some results are missing."]
    assert f"{file.name} is damaged" in alarm
    assert "jemsweep resume tiny" in alarm
    assert sheet(damaged, "folds") == sheet(report, "folds")
    assert float(sheet(damaged, "headline")[0]["test/auroc"]) == own["test/auroc"]


def test_earlier_formats_have_the_table_of_patients_and_the_count_of_tests():
    formats = Path(__file__).parents[2] / "formats"
    _, second = report_of(Records(open_store(str(formats / "2/sweeps")), "tiny"))
    assert {row["count"]: row["test"] for row in sheet(second, "patients")}["class: 0"] == "27 (33.3%)"
    _, first = report_of(Records(open_store(str(formats / "1/sweeps")), "tiny"))
    assert "1 of this sweep’s jobs have read the test data" in first.html().decode()
