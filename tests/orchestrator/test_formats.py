"""What earlier releases stored must open, whole. Never make these folders again: add one for a new release.

Those of `STORED` each hold a sweep in which `cnn` has finished and `jem` was stopped halfway, and the pulled `cnn`.
`2f87b67` also holds a pulled model of each method, and a logged MLflow model.
`59d92a8` holds its data too, and what that release went on to make of it.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jemsweep import load
from orchestrator.export.pull import pull_models
from orchestrator.export.pulled import PulledModel
from orchestrator.inputs.staging import reachable_inputs, unused_uploads
from orchestrator.inputs.tables import stored_table
from orchestrator.records.storage import Records
from orchestrator.report.page import Report
from orchestrator.report.results import Results
from orchestrator.search.summary import status
from orchestrator.store import open_store
from tests.samples import digits, picture, save_pictures, tiny_sweep
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.positive import needs_positive
from trainables.migrations.tables import preparation_for
from trainables.settings.sources import Data

RELEASE = Path(__file__).parents[1] / "formats/2f87b67"
STORED = [RELEASE.with_name(name) for name in ("1", "2", "2f87b67", "3")]


def without_thresholds(metrics):
    """Those releases set a threshold by a rank that did not hold on new images."""
    at_threshold = {"sensitivity", "specificity", "ppv", "npv"}
    return {name: value for name, value in metrics.items() if at_threshold.isdisjoint(name.split("/"))}


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_pulled_model_scores_what_it_did(stored):
    pulled = PulledModel(stored / "pulled")
    split, every_ood_set = pulled.data.split("test")
    recorded = {name: value for name, value in pulled.manifest.metrics.items() if name.startswith("test/")}
    assert every_ood_set
    found = pulled.model.evaluate(split, "test").metrics
    assert recorded.keys() <= found.keys()
    recorded = without_thresholds(recorded)
    assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-3)
    rows = load(stored / "pulled", review=0.2).predict(split.images.take(slice(None))[:, 0])
    assert rows.review.mean() == pytest.approx(0.2, abs=0.15)


@pytest.mark.parametrize(
    "stored",
    [STORED[0], *(pytest.param(path, marks=pytest.mark.slow) for path in STORED[1:])],
    ids=lambda path: path.name,
)
def test_a_sweep_opens_and_goes_on_from_its_checkpoint(stored, drive, tmp_path):
    records = Records(open_store(str(shutil.copytree(stored / "sweeps", tmp_path / "sweeps"))), "tiny")
    assert [line["state"] for line in status(records)["trials"]] == ["finished", "stopped"]
    first_epoch = records.read_trials()["jem-000"].epochs[0]
    assert b"cnn" in Report(Results(records, records.read_sweep(), records.read_trials().values())).html()
    assert drive(records.read_sweep().sweep, records.store, report=True)["state"] == "finished"
    assert b"Honest confidence." in records.store.read(records.report_key(images=True))
    assert records.read_trials()["jem-000"].epochs[0] == first_epoch
    assert len(pull_models(records, tmp_path / "best")) == 2


@pytest.mark.parametrize("recorded", sorted(RELEASE.glob("methods/*.csv")), ids=lambda path: path.stem)
def test_a_pulled_model_of_each_method_predicts_what_it_did(recorded):
    expected = pd.read_csv(recorded, dtype={"image": str, "predicted": str}, keep_default_na=False)
    images = digits().val.images.take(slice(0, 4))[:, 0]
    found = load(recorded.with_suffix("")).predict(images)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["import jemsweep", "jemsweep = __import__('jemsweep'); jemsweep.GradientMethod"])
def test_a_logged_model_with_the_users_own_method_still_serves(first, tmp_path):
    """It carries the release's `trainables`, while the user's module imports today's `jemsweep`."""
    with tarfile.open(RELEASE / "mlflow/model.tar.xz") as archive:
        archive.extractall(tmp_path / "model", filter="data")
    shutil.copy(RELEASE / "mlflow/mine.py", tmp_path)
    save_pictures(tmp_path / "new", ["a.png", "b.png"])
    script = f"""
{first}
import pathlib, mlflow, pandas
images = pandas.DataFrame({{"image": [path.read_bytes() for path in sorted(pathlib.Path("new").iterdir())]}})
print(mlflow.pyfunc.load_model("model").predict(images).to_csv(index=False))
"""
    environment = os.environ | {"JEMSWEEP_ALLOW_CODE": "1"}
    served = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    expected = pd.read_csv(RELEASE / "mlflow/predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(StringIO(served)), expected, atol=1e-4)


@pytest.fixture
def released(jemsweep, tmp_path):
    """What `59d92a8` stored, in the current folder, with its paths leading to the data there."""
    shutil.copytree(RELEASE.with_name("59d92a8"), tmp_path, dirs_exist_ok=True)
    shutil.unpack_archive("data.tar.xz", filter="data")
    for record in (*tmp_path.glob("sweeps/*/sweep.json"), *tmp_path.glob("pulled/*/model.json")):
        record.write_text(record.read_text().replace("/data/fixture", str(tmp_path)))
    return open_store("sweeps")


@pytest.mark.parametrize("name", ["halfway", pytest.param("findings", marks=pytest.mark.slow)])
def test_a_released_model_scores_and_predicts_alike_also_when_it_is_pulled_anew(released, jemsweep, name):
    shutil.rmtree("sweeps/halfway/data")
    jemsweep(f"pull {name} --model {'cnn' if name == 'halfway' else 'frozen'} --to anew")
    images = " ".join(f"data/clinic/images/c00{number}.png" for number in range(6))
    expected = without_thresholds(json.loads(Path(f"pulled/{name}.json").read_text())["metrics"])
    if name == "halfway":  # the names of its two classes do not tell which is the positive one
        expected = {metric: value for metric, value in expected.items() if not needs_positive(metric)}
    for folder in (f"pulled/{name}", "anew"):
        assert without_thresholds(jemsweep(f"evaluate {folder} --json")["metrics"]) == pytest.approx(expected, abs=1e-3)
        jemsweep(f"predict {folder} {images} --out p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv(f"pulled/{name}.csv"), rtol=1e-3, atol=1e-3)

    (moved := Path("moved")).mkdir()
    for number, file in enumerate(Path("data", "study" if name == "halfway" else name).rglob("*.png")):
        file.rename(moved / f"{number}.png")
    assert jemsweep("evaluate anew --data moved --json")["metrics"]["test/loss"] == pytest.approx(
        expected["test/loss"], abs=1e-3
    )


@pytest.mark.parametrize("name", ["halfway", "findings"])
def test_a_released_sweep_keeps_its_copies_of_images_and_backbones(released, name):
    released.write(stray := f"{name}/data/{'0' * 32}.pixels", b"another's")
    assert unused_uploads(Records(released, name)) == [stray]


def test_a_released_sweep_on_a_backbone_reports(released, jemsweep):
    jemsweep("report findings --out report.html")
    assert all(words in Path("report.html").read_text() for words in ("frozen", "Nodule", "0.807"))


@pytest.mark.parametrize("gone", ["sweeps/halfway/data", pytest.param("data", marks=pytest.mark.slow)])
def test_a_released_sweep_trains_on_with_its_own_splits(released, drive, gone):
    """From its files, or else from the copy that the store holds for a cluster."""
    shutil.rmtree(gone)
    records, expected = Records(released, "halfway"), json.loads(Path("halfway.json").read_text())
    sweep = records.read_sweep().sweep
    assert drive(sweep, released, inputs=reachable_inputs(records, sweep))["state"] == "finished"

    losses = {name: trial.best.metrics["val/loss"] for name, trial in records.read_trials().items()}
    assert losses == pytest.approx(expected["val/loss"], abs=2e-3)
    rows = stored_table(records, records.read_sweep()).data.rows
    sides = {"test": rows["split"] == "test", "val": rows["split"] == "val"}
    sides |= {name: rows[f"split/{name}"] == "val" for name in ("r1", "f1", "f2")}
    assert {name: sorted(rows["image"][side]) for name, side in sides.items()} == expected["splits"]


def as_format_2(records):
    """Makes a sweep's record what the release before the table and before `preprocessing` would have written."""
    stored = json.loads(records.store.read(records.key("sweep.json")))
    del stored["preprocessing"], stored["table"], stored["reading"]
    records.store.write(records.key("sweep.json"), json.dumps(stored | {"format": 2}).encode())


def test_an_older_sweep_whose_pixels_may_have_changed_refuses_only_to_train_on(drive, jemsweep, sweeps, caplog):
    save_pictures(Path("films"), [f"{'ab'[number % 2]}/{number}.png" for number in range(30)])
    Image.fromarray(picture().astype(np.uint16) * 200).save("films/a/inverse.tif", tiffinfo={262: 0})
    save_dicom(Path("films/a/plain.dcm"), picture(40).astype(np.uint16), 12)
    save_dicom(Path("films/b/padded.dcm"), picture(41).astype(np.uint16), 12, PixelPaddingValue=0)
    data = {"path": str(Path("films").absolute()), "size": 8}
    drive(
        tiny_sweep(data=data, ood={}, models={"cnn": {"method": "classifier", "epochs": 1}}, search={"trials": 1}),
        sweeps,
    )
    as_format_2(Records(sweeps, "tiny"))

    refusal = jemsweep("resume tiny", 2)
    assert all(
        words in refusal
        for words in ("2 of its files", "a/inverse.tif, b/padded.dcm", "jemsweep run tiny name=ANOTHER")
    )
    assert jemsweep("data tiny name=another --json")["images"] == 33
    jemsweep("pull tiny --model cnn --to best")
    assert "test/auroc" in jemsweep("evaluate best --json")["metrics"]
    assert "to other pixels" in caplog.text


def test_the_first_reading_took_no_folder_for_a_patient(tmp_path):
    save_pictures(tmp_path, [f"{'ab'[number % 2]}/patient{number // 4}/{number}.png" for number in range(8)])
    data = Data(path=str(tmp_path))
    patients = [set(preparation_for(reading)(data, {}, 0).sources.labelled().table["patient"]) for reading in (1, 2)]
    assert patients == [{""}, {"patient0", "patient1"}]
