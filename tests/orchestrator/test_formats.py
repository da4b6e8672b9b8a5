"""What earlier releases stored must open, whole. Never make these folders again: add one for a new format.

Each holds a sweep in which `cnn` has finished and `jem` was stopped halfway, and the pulled `cnn`.
The one named for a release also holds a pulled model of each method, a logged MLflow model and a sweep's numbers.
Format 3 adds the fitted detectors and calibration, whose metrics are among those that a pulled model must give again.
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
import torch

import jemsweep
from orchestrator.export.pull import pull_models
from orchestrator.export.pulled import PulledModel
from orchestrator.records.storage import Records
from orchestrator.report.page import Report
from orchestrator.report.results import Results
from orchestrator.search.summary import status
from orchestrator.store import open_store
from search_spaces.schema import SweepConfig
from tests.samples import digits, save_pictures

RELEASE = Path(__file__).parents[1] / "formats/2f87b67"
FORMATS = pytest.mark.parametrize(
    "stored", [RELEASE.with_name(name) for name in ("1", "2", "2f87b67", "3")], ids=lambda p: p.name
)


@FORMATS
def test_a_pulled_model_scores_what_it_did(stored):
    pulled = PulledModel(stored / "pulled")
    split, every_ood_set = pulled.data.split("test")
    recorded = {name: value for name, value in pulled.manifest.metrics.items() if name.startswith("test/")}
    assert every_ood_set
    found = pulled.model.evaluate(split, "test").metrics
    assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-3)
    rows = jemsweep.load(stored / "pulled", review=0.2).predict(split.images.take(slice(None))[:, 0])
    assert rows.review.mean() == pytest.approx(0.2, abs=0.15)


@FORMATS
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
    found = jemsweep.load(recorded.with_suffix("")).predict(images)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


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


def this_machine():
    """Floating-point results are the same bit for bit only on the same processor and libraries."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    return [processor, torch.backends.cpu.get_cpu_capability(), torch.__version__, np.__version__]


def test_a_seeded_sweep_gives_the_releases_weights_and_metrics(drive, tmp_path):
    """It has every method, a search with halving, a repeat and a rescue. Later releases may add metrics."""
    recorded = json.loads((RELEASE / "recorded.json").read_text())
    records = Records(open_store(str(tmp_path)), "recorded")
    drive(SweepConfig.parse(recorded["sweep"]), records.store)
    trials = records.read_trials()

    if recorded["machine"] != this_machine():  # rounding grows with training, so only its beginning can be compared
        for name in ("classifier-000", "ensemble-000", "laplace-000", "pbp-000"):
            loss = recorded["trials"][name]["epochs"][0]["val/loss"]
            assert trials[name].epochs[0].metrics["val/loss"] == pytest.approx(loss, rel=0.02)
        return

    assert trials.keys() == recorded["trials"].keys()
    for name, expected in recorded["trials"].items():
        trial = trials[name]
        assert (trial.state, trial.params) == (expected["state"], expected["params"])
        assert json.loads(json.dumps([restart.changes for restart in trial.restarts])) == expected["restarts"]
        assert trial.weights.sha256 == expected["weights"]
        for epoch, metrics in zip(trial.epochs, expected["epochs"], strict=True):
            assert metrics.items() <= epoch.metrics.items()
        if expected["test"]:
            assert expected["test"].items() <= trial.tested.metrics.items()
