import csv
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from orchestrator.inputs.loading import load_inputs
from orchestrator.records.storage import Records
from orchestrator.report.page import Report
from orchestrator.report.results import Results
from orchestrator.store import open_store
from tests.reports import Page
from tests.samples import picture, save_pictures, tiny_document, tiny_sweep

CLASSES = ["<script>alert(1)</script>", "=1+1", "$\\bad{ 肺"]


def sheet(name):
    return list(csv.DictReader(Path(f"r-tables/{name}.csv").read_text().splitlines()))


@pytest.fixture
def hostile(jemsweep):
    save_pictures(Path("scans"), names := [f"secret{number}.png" for number in range(90)])
    with Path("scans/labels.csv").open("w", newline="") as file:
        rows = [
            [name, CLASSES[n // 2 % 3], f"p{n // 2}", 20 + n // 2, "FM"[n // 2 % 2]] for n, name in enumerate(names)
        ]
        csv.writer(file).writerows([["image", "label", "patient", "Age", "Sex"], *rows])
    np.save("dark.npy", np.stack([picture(seed) // 3 for seed in range(20)]))
    ood = {"blurred": {"blur": 2}, "dark": {"path": str(Path("dark.npy").absolute()), "use": "test"}}
    return {"data": {"path": str(Path("scans/labels.csv").absolute()), "size": 8}, "ood": ood}


def test_the_report_of_a_whole_sweep(drive, jemsweep, hostile):
    seen = drive(
        tiny_sweep(**hostile, search=tiny_document()["search"] | {"repeats": 2}), open_store("sweeps"), report=True
    )
    assert [trial["kind"] for trial in seen["trials"]].count("repeat") == 4
    jemsweep("report tiny --out r.html")
    page = Page(Path("r.html").read_text())
    assert "script" not in page.tags
    assert all(name in page.text for name in CLASSES)
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    charts = [b64decode(address.split(",")[1]) for address in page.addresses if address.startswith("data:image/svg")]
    assert not [
        element for chart in charts for element in ElementTree.fromstring(chart).iter() if "script" in element.tag
    ]
    assert {row["class"] for row in sheet("classes")} == {CLASSES[0], "'=1+1", CLASSES[2]}
    for words in (
        "data cannot tell",
        "Noticing foreign images (dark)",
        "7 of this sweep’s jobs",
        "age: 20-39",
        "secret",
        "began",
    ):
        assert words in page.text

    headline = {row["model"]: row for row in sheet("headline")}
    assert list(headline) == [
        "cnn",
        "jem",
        "cnn + temperature",
        "logistic regression",
        "mean brightness",
        "PCA",
        "robust PCA",
    ]
    tested = [
        trial["metrics"] for trial in seen["trials"] if trial["model"] == "jem" and "test/auroc" in trial["metrics"]
    ]
    for column, metric in (("AUROC", "auroc"), ("ECE", "ece"), ("OOD AUROC", "ood/dark/logpx/auroc")):
        low, value, high = (float(headline["jem"][column + end]) for end in (" low", "", " high"))
        assert value == pytest.approx(np.mean([metrics[f"test/{metric}"] for metrics in tested]))
        assert low <= value <= high
    assert float(headline["mean brightness"]["OOD AUROC"]) == 1
    by_score = {(row["model"], row["score"]): row for row in sheet("ood")}
    assert by_score["jem", "logpx (own)"]["dark (test only) low"] == headline["jem"]["OOD AUROC low"]
    pairs = {(row["model"], row["less"], row["figure"]): row for row in sheet("differences")}
    assert float(pairs["cnn", "cnn + temperature", "accuracy"]["difference high"]) == 0
    assert "These figures are from a set that did not steer the search." in page.text
    assert seen["unsteered_ood"] == ["dark"]
    for metrics in tested:
        assert metrics["test/ood/unsteered_auroc"] == metrics["test/ood/dark/logpx/auroc"]
    assert list(sheet("ood")[0])[2::3] == ["dark (test only)", "blurred (steered the search)"]

    bare = Page(Path("sweeps/tiny/report/report-without-images.html").read_text())
    assert "secret" not in bare.text
    assert bare.count("image/png") == 3 < page.count("image/png")  # the JEM's own samples


def test_a_running_sweep_has_a_report_with_no_test_metric(drive, jemsweep, hostile):
    pages = []

    def look(driver, job, report):
        if job.task.trial == "jem-001" and job.task.kind == "train" and not pages:
            driver.state.stored()
            pages.append(
                Page(
                    Report(Results(job.records, job.records.read_sweep(), job.records.read_trials().values()))
                    .html()
                    .decode()
                )
            )
        return report

    drive(tiny_sweep(**hostile), open_store("sweeps"), look)
    assert all(words in pages[0].text for words in ("no answer yet", "val/auroc", "No model has met the test set"))
    assert Records(open_store("sweeps"), "tiny").read_sweep().baseline_runs == 1


def test_repeats_draw_new_patients_but_never_the_tests(hostile):
    prepared = load_inputs(tiny_sweep(**hostile)).first

    def patients(repeat, split):
        table = prepared.with_resplits(repeat).for_trial(repeat).data.rows
        return frozenset(table["patient"][table["split"] == split])

    assert len({patients(repeat, "val") for repeat in range(4)}) == 4
    assert len({(patients(repeat, "test"), len(patients(repeat, "val"))) for repeat in range(4)}) == 1
    assert not patients(1, "val") & (patients(1, "train") | patients(1, "test"))

    images = np.stack([picture(seed, 8) for seed in range(60)]).reshape(3, 20, 8, 8)
    parts = {
        f"{split}_{key}": array
        for split, own in zip(("train", "val", "test"), images, strict=True)
        for key, array in (("images", own), ("labels", np.arange(20) % 2))
    }
    np.savez("given.npz", **parts)
    given = load_inputs(tiny_sweep(data={"path": "given.npz"}, ood={})).first
    resplit = given.with_resplits(1)
    assert resplit.for_trial(1) is resplit
