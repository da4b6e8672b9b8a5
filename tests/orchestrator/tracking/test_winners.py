"""A winner in MLflow: its report, its model, the registry, and its removal."""

import base64
import json
import os
import subprocess
import sys
from contextlib import suppress
from io import StringIO
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
import pytest
from mlflow import MlflowClient

from jemsweep import load
from orchestrator.store import open_store
from tests.samples import save_pictures, tiny_document, tiny_sweep
from tests.servers import Mlflow, Server

CNN = {"models": {"cnn": tiny_document()["models"]["cnn"]}, "search": {"trials": 1}}
MODEL = "models:/tiny-cnn@champion"


@pytest.fixture
def tracked(finished, new_mlflow, jemsweep, monkeypatch):
    """What the pulled winner says of two pictures."""
    new_mlflow("sweeps")
    finished(tiny_sweep(**CNN, tracking={"register": True, "alias": "champion"}), open_store("sweeps"), report=True)
    assert jemsweep("sync tiny --json")["runs"] == 1
    jemsweep("pull tiny --model cnn --to best")
    save_pictures(Path("new"), ["a.png", "b.png"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/sweeps/mlflow.db")
    return load("best").predict("new").drop(columns="image")


def only_run(client):
    (run,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    return run


def report_of(client):
    return Path(client.download_artifacts(only_run(client).info.run_id, "report.html", "new")).read_text()


def test_the_registered_model_predicts_the_same_in_a_new_process(tracked, jemsweep):
    script = f"""
import pathlib, sys, mlflow, pandas
sys.modules["orchestrator"] = None
images = pandas.DataFrame({{"image": [path.read_bytes() for path in sorted(pathlib.Path("new").iterdir())]}})
model = mlflow.pyfunc.load_model("{MODEL}")
print((found := model.predict(images)).to_json())
assert model.metadata.signature.outputs.input_names() == list(found)
assert "mlflow.artifacts" in sys.modules["trainables"].__file__
"""
    served = pd.read_json(StringIO(subprocess.check_output([sys.executable, "-c", script], text=True)), dtype=False)
    pd.testing.assert_frame_equal(served, tracked, check_dtype=False, atol=1e-6)

    jemsweep("sync tiny")
    client = MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    assert len(client.search_model_versions("name = 'tiny-cnn'")) == 1
    assert "Some training images" in report_of(client)
    assert not Path("mlflow.db").exists()

    client.delete_registered_model("tiny-cnn")
    client.delete_logged_model(only_run(client).data.tags["model_uri"].removeprefix("models:/"))
    jemsweep("sync tiny")
    (model,) = client.search_logged_models([only_run(client).info.experiment_id])
    assert model.model_id in client.get_model_version_by_alias("tiny-cnn", "champion").source
    assert "jemsweep pull tiny --trial cnn-000" in model.tags["mlflow.note.content"]


def test_a_winner_that_is_tested_again_has_only_its_new_metrics_and_one_model(drive, finished, new_mlflow, jemsweep):
    store = open_store("sweeps")
    new_mlflow(store.root)
    finished(tiny_sweep(**CNN), store)
    jemsweep("sync tiny")
    seen = drive(tiny_sweep(**CNN, ood={"nines": {"classes": [9]}, "noisy": {"noise": 0.3, "use": "test"}}), store)
    jemsweep("sync tiny")
    client = MlflowClient(f"sqlite:///{store.root}/mlflow.db")
    run = only_run(client)
    (model,) = client.search_logged_models([run.info.experiment_id])
    assert (model.name, model.model_uri) == ("cnn", run.data.tags["model_uri"])
    assert jemsweep("status tiny --json")["trials"][0]["mlflow_run_id"] == run.info.run_id
    for name in ("test/ood/auroc", "test/ood/unsteered_auroc"):
        value = seen["trials"][0]["metrics"][name]
        assert [point.value for point in client.get_metric_history(run.info.run_id, name)] == [value]
        assert [metric.value for metric in model.metrics if metric.key == name] == [value]


def test_delete_asks_and_takes_only_its_own_sweep(drive, new_mlflow, jemsweep, monkeypatch):
    store = open_store("sweeps")
    new_mlflow(store.root)
    for name in ("tiny", "tiny2"):
        drive(tiny_sweep(**CNN, name=name, tracking={"experiment": "tiny"}), store)
        jemsweep(f"sync {name}")
    monkeypatch.setattr(sys, "stdin", StringIO("n\n"))
    assert "Nothing was deleted." in jemsweep("delete tiny")
    assert "--yes" in jemsweep("delete tiny", 2)
    monkeypatch.setattr(sys, "stdin", StringIO("y\n"))
    assert jemsweep("delete tiny --json") == {"name": "tiny", "deleted": True, "runs": 1, "warnings": []}
    assert (store.keys("tiny"), [one["name"] for one in jemsweep("list --json")]) == ([], ["tiny2"])
    assert only_run(MlflowClient(f"sqlite:///{store.root}/mlflow.db")).data.tags["sweep"] == "tiny2"
    assert len(list(store.root.glob("mlflow.artifacts/**/model.safetensors"))) == 1


class Served(Server):
    def start(self):
        command = f"-m mlflow models serve -m {MODEL} --env-manager local --host 127.0.0.1 --port {self.port}"
        self.launch([sys.executable, *command.split()], {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})

    def ready(self):
        with suppress(OSError):
            return urlopen(f"{self.url}/ping").status == 200


@pytest.mark.slow
def test_a_shared_server_gets_no_patients_data_and_is_cleared(tracked, jemsweep, tmp_path_factory, monkeypatch):
    with Mlflow(tmp_path_factory.mktemp("mlflow")) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        jemsweep("sync tiny")
        assert "Some training images" not in report_of(MlflowClient(server.url))
        rows = [{"image": base64.b64encode(Path("new", name).read_bytes()).decode()} for name in ("a.png", "b.png")]
        with Served(tmp_path_factory.mktemp("served")) as served:
            body, headers = json.dumps({"dataframe_records": rows}).encode(), {"Content-Type": "application/json"}
            answer = json.load(urlopen(Request(f"{served.url}/invocations", body, headers)))

        client = MlflowClient(server.url)
        (model,) = client.search_logged_models([only_run(client).info.experiment_id])
        assert "lacks `knn`" in model.tags["mlflow.note.content"]
        (fitted,) = server.folder.rglob("fitted.safetensors")
        assert b"knn" not in fitted.read_bytes()

        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        assert jemsweep("delete tiny --yes --json")["runs"] == 2
        assert not client.search_runs([model.experiment_id])
        assert (list(server.folder.rglob("report.html")), fitted.exists()) == ([], True)  # the model is registered
    served, alike = (
        pd.DataFrame(answer["predictions"]),
        list(tracked.columns.drop(["knn", "combined", "review", "reason"])),
    )
    assert list(served) == list(tracked.columns.drop("knn"))
    pd.testing.assert_frame_equal(served[alike], tracked[alike], check_dtype=False, atol=1e-6)
