"""`compare`, on sweeps made by the real driver."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import jemsweep as python
from orchestrator.records.predictions import pack, unpack
from orchestrator.records.storage import Records
from orchestrator.search import scheduler
from tests.samples import findings_sheet, tiny_sweep
from trainables.settings.sources import DIGITS

CNN = {"method": "classifier", "epochs": 1, "warmup": 0}


def one_model(name, lr, search=None, **sections):
    return tiny_sweep(name=name, models={"cnn": CNN | {"lr": lr}}, search=search or {"trials": 1}, **sections)


def stored(store, name):
    records = Records(store, name)
    key = records.predictions_key("cnn-000", records.read_trial("cnn-000").tested.key)
    return key, unpack(store.read(key))[""]


def difference(found, metric="test/auroc"):
    (row,) = (row for row in found["differences"] if row["metric"] == metric)
    return row


def test_two_sweeps_show_what_differs_and_the_figures_of_their_reports(drive, sweeps, jemsweep):
    good = drive(one_model("good", 1e-2, {"trials": 1, "repeats": 1}), sweeps, report=True)
    drive(one_model("poor", 1e-6), sweeps)
    found = jemsweep("compare good poor --json --out both.csv")
    assert found["settings"] == {
        "lr": {"good/cnn": 1e-2, "poor/cnn": 1e-6},
        "search.repeats": {"good/cnn": 1, "poor/cnn": 0},
    }
    assert [entry["trials"] for entry in found["entries"]] == [["cnn-000", "cnn-000-r1"], ["cnn-000"]]
    headline = good["headline"][0]["metrics"]
    assert {name: found["metrics"][name]["good/cnn"] for name in headline} == headline
    values = [figure["value"] for figure in found["metrics"]["test/auroc"].values()]
    assert difference(found)["value"] == pytest.approx(values[0] - values[1])
    assert all(row["paired"] for row in found["differences"])
    assert float(next(csv.DictReader(Path("both.csv").read_text().splitlines()))["good/cnn"]) == values[0]

    alone = python.compare("good/cnn-000", python.open_sweep("poor"), out="both.html")
    assert alone.metrics.loc["test/auroc", "good/cnn-000"] == pytest.approx(good["trials"][0]["metrics"]["test/auroc"])
    assert alone.differences.set_index("metric").loc["test/auroc", "better"] == "good/cnn-000"
    assert "good/cnn-000 is better" in Path("both.html").read_text()
    assert repr(alone) == "<Comparison of good/cnn-000, poor/cnn>"
    assert "good/cnn minus poor/cnn" in jemsweep("compare good poor")

    assert "Did you mean 'cnn'" in jemsweep("compare good/cnm poor", 2)
    assert "Name two" in jemsweep("compare good good/cnn", 2)
    assert ".html" in jemsweep("compare good poor --out both.docx", 2)
    key, _ = stored(sweeps, "poor")
    sweeps.delete(key)
    without = jemsweep("compare good poor --json")
    assert list(without["metrics"]["test/auroc"]) == ["good/cnn"]
    assert any("is missing" in note and "jemsweep resume poor" in note for note in without["notes"])
    sweeps.write(key, b"cut")
    assert "jemsweep resume poor" in jemsweep("compare good poor", 1)


def test_differences_are_paired_on_the_images_that_both_have(drive, sweeps, jemsweep):
    drive(one_model("one", 1e-4, {"trials": 2}, ood={}), sweeps)
    for key in sweeps.keys("one"):
        sweeps.write(key.replace("one/", "two/", 1), sweeps.read(key))
    same = difference(jemsweep("compare one/cnn-000 two/cnn-000 --json"))
    assert (same["value"], same["low"], same["high"], same["paired"]) == (0, 0, 0, True)
    assert "Only validation metrics are known of two/cnn-001" in jemsweep("compare one two/cnn-001")

    # The second sweep becomes one on other data, whose test set is a shuffled part of the first's.
    records, (_, run) = Records(sweeps, "two"), stored(sweeps, "two")
    record, trial = replace(records.read_sweep(), fingerprints={"data": "other"}), records.read_trial("cnn-000")
    key = scheduler.testing_key(trial, record.fingerprints)
    records.write_sweep(record)
    records.write_trial(replace(trial, tested=replace(trial.tested, key=key)))

    def compared_with(table):
        results = replace(run.results, test=replace(run.results.test, familiar=table.predictions))
        other = replace(run, ground_truth=table.ground_truth, results=results)
        sweeps.write(records.predictions_key(trial.id, key), pack({"": other}))
        return jemsweep("compare one two --json")

    part = run.table.subset(np.random.default_rng(0).permutation(len(run.table))[:60])
    found = compared_with(part)
    by_scikit_learn = roc_auc_score(part.ground_truth.labels, part.probabilities, multi_class="ovr")
    assert found["metrics"]["test/auroc"]["two/cnn"]["value"] == pytest.approx(by_scikit_learn)
    assert [difference(found)[key] for key in ("value", "low", "high", "paired")] == [0, 0, 0, True]
    assert "share 60 test images" in found["notes"][0]

    strangers = replace(part.ground_truth, names=np.char.add("other ", part.ground_truth.names))
    apart = difference(compared_with(replace(part, ground_truth=strangers)))
    assert not apart["paired"]
    assert apart["low"] < 0 < apart["high"]


@pytest.mark.parametrize("classes", [["3", "8"], ["Edema", "Mass", "Hernia"]], ids=["classes", "findings"])
def test_a_winner_meets_its_classes_in_another_order_and_a_file(classes, drive, sweeps, jemsweep, tmp_path):
    multilabel = len(classes) == 3
    data = {"path": findings_sheet(tmp_path), "multilabel": True, "size": 8} if multilabel else {"path": DIGITS}
    for name, order in (("one", classes), ("two", classes[::-1])):
        drive(one_model(name, 1e-3, data=data | {"classes": order}, ood={}), sweeps)
    found = jemsweep("compare one two --json")
    ours, theirs = (figure["value"] for figure in found["metrics"]["test/auroc"].values())
    assert difference(found)["paired"]
    assert difference(found)["value"] == pytest.approx(ours - theirs)
    assert not any("share" in note for note in found["notes"])

    # The winner's own probabilities, for most of its images and with its columns in another order, differ in nothing.
    table = stored(sweeps, "one")[1].table
    frame = pd.DataFrame(table.probabilities, columns=classes).add_prefix("p_").iloc[:, ::-1]
    frame = frame.assign(file=np.char.add("scans/", table.ground_truth.names))[2:].sample(frac=1, random_state=0)
    frame.drop(columns="p_Mass", errors="ignore").to_csv("old.csv", index=False)
    found = jemsweep("compare one two old.csv --json")
    same = [row for row in found["differences"] if (row["a"], row["b"]) == ("one/cnn", "old.csv")]
    assert {"test/auroc", "test/ece"} <= {row["metric"] for row in same}
    assert [row[end] for row in same for end in ("low", "high")] == pytest.approx([0, 0] * len(same), abs=1e-6)
    assert all(row["paired"] for row in found["differences"])
    if multilabel:
        return

    assert "one/cnn minus old.csv" in jemsweep("compare one old.csv --out both.html")
    assert "one of the files" in jemsweep("compare one old.csv --out old.csv", 2)
    assert "jemsweep audit" in jemsweep("compare old.csv", 2)

    # Its own labels tell what a file calls each class.
    labels, score = 1 - table.ground_truth.labels, np.random.default_rng(0).random(len(table))
    frame = pd.DataFrame({"image": table.ground_truth.names, "y_true": labels, "y_score": score})
    assert python.compare("one", frame).metrics.loc["test/auroc", "predictions"] == pytest.approx(
        roc_auc_score(labels, score)
    )
    guess = python.compare("one", frame.assign(y_score=labels.mean())).to_dict()
    assert "predictions is no better than a constant guess" in " ".join(guess["notes"])
    assert "predictions" not in [row["better"] for row in guess["differences"]]
    with pytest.raises(python.InputError, match="one and predictions have different labels in 1 row"):
        python.compare("one", frame.assign(y_true=labels ^ (frame.index == 4)))
