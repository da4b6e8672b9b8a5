"""Against a real MLflow database."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

from orchestrator.records.lease import Lease
from orchestrator.records.sweep import Records
from orchestrator.store import open_store
from orchestrator.tracking.location import Location
from orchestrator.tracking.runs import Runs, safe_name
from orchestrator.tracking.tracker import Tracker
from tests.orchestrator.driver.test_loop import RESCUED
from tests.waiting import free_port


@pytest.fixture
def records(drive, tmp_path):
    drive(RESCUED, store := open_store(str(tmp_path / "odd é %20 ? #")))
    return Records(store, "tiny")


def test_a_run_holds_each_epoch_once_however_often_it_is_written(records):
    location, record, trial = Location.of(records.store), records.read_sweep(), records.read_trials()["jem-000"]
    early = replace(trial, state="running", epochs=trial.epochs[:2], restarts=[], tested=None)
    ids = {Runs(location, records, record).write(*entry) for entry in ((early, False), (trial, True), (trial, True))}
    assert (location.folder / "mlflow.db").exists()
    client = MlflowClient(location.uri)
    (run,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    assert ids == {run.info.run_id}
    history = client.get_metric_history(run.info.run_id, "val/auroc")
    assert [(point.step, point.value) for point in history] == list(
        enumerate((e.metrics["val/auroc"] for e in trial.epochs), 1)
    )
    assert len(history) > trial.epoch  # undone epochs are there too
    assert run.data.metrics["best/val/ece"] == trial.best.metrics["val/ece"]
    assert run.data.metrics["test/auroc"] == trial.tested.metrics["test/auroc"]
    assert {"sampler/gap", "sampler/separation", "val/ood/nines/mass/fpr95"} < run.data.metrics.keys()
    tags = run.data.tags
    assert (tags["model"], tags["state"], tags["winner"], run.info.status) == ("jem", "finished", "true", "FINISHED")
    assert (tags["restarts"], tags["restart.1"]) == (str(len(trial.restarts)), str(trial.restarts[0]))
    assert tags["checkpoint"].endswith(trial.weights.checkpoint)
    assert run.data.params["sgld.steps"] == "1"
    assert len(client.list_artifacts(run.info.run_id, "samples")) == len(trial.epochs)

    other = Runs(location, records, replace(record, id="another")).write(trial, False)
    assert other != run.info.run_id
    assert client.get_run(run.info.run_id).data.tags["winner"] == "true"


def test_a_dead_server_is_said_once_without_its_password(records, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    said = []
    with Lease(records) as lease:
        tracker = Tracker(Location.of(records.store), records, records.read_sweep(), said.append, lease)
        tracker.publish(records.read_trials().values(), [])
        tracker.close(records.read_sweep())
    assert [line.split()[0] for line in said] == ["Cannot", "MLflow"]
    assert "hunter2" not in "".join(said)
    assert tracker.run_ids() == {}


@given(st.text(min_size=1) | st.sampled_from(["..", "a/../b", "a//b", "a/", "e\u0301", "x" * 300, "=1+1", "<script>"]))
def test_any_class_gives_a_name_of_its_own_that_mlflow_takes(name):
    _validate_metric_name(safe := safe_name(f"val/auroc/{name}"))
    assert safe.startswith("val/auroc/")
    assert safe != safe_name(f"val/auroc/{name}+")
    assert safe_name("val/auroc/Pleural Effusion") == "val/auroc/Pleural Effusion"
