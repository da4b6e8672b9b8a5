"""Who can read what jemsweep writes, what MLflow gets, and what `delete` leaves."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from safetensors.numpy import load_file

from jemsweep import load
from orchestrator.export.withholding import _scores_with_features
from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.remote.sealing import sealed, unsealed
from orchestrator.store import open_store
from orchestrator.tracking import connection
from orchestrator.tracking.destinations import destinations, note_destination
from orchestrator.tracking.location import TIMEOUT, Location
from tests.orchestrator.tracking.test_winners import CNN, only_run
from tests.samples import save_pictures, tiny_sweep
from tests.waiting import free_port
from trainables.errors import JemsweepError
from trainables.inference import onnx_export


def modes(*folders):
    return {path.stat().st_mode & 0o777 for folder in folders for path in (Path(folder), *Path(folder).rglob("*"))}


@pytest.mark.parametrize(("folder", "expected"), [(0o755, {0o700, 0o600}), (0o2775, {0o770, 0o660})])
def test_a_store_its_mlflow_and_what_is_taken_from_it_are_private(drive, new_mlflow, jemsweep, folder, expected):
    Path.cwd().chmod(folder)
    drive(tiny_sweep(**CNN), open_store("sweeps"))
    new_mlflow("sweeps")
    save_pictures(Path("new"), ["a.png"])
    for command in ("sync tiny", "pull tiny --to best", "predict best/cnn new --out predicted.csv"):
        jemsweep(command)
    assert list(Path("sweeps/mlflow.artifacts").rglob("fitted.safetensors"))
    assert modes("sweeps", "best", "predicted.csv") == expected
    assert Path.cwd().stat().st_mode & 0o7777 == folder


def test_a_database_that_the_user_names_is_made_private(jemsweep, monkeypatch):
    Path.cwd().chmod(0o755)
    monkeypatch.setattr(connection, "MlflowClient", str)  # which would take seconds to fill it
    connection.connect(Location(f"sqlite:///{Path.cwd()}/new/mine.db", Path("sweeps")))
    assert modes("new") == {0o700, 0o600}


def test_a_colleagues_private_sweep_does_not_stop_the_listing(finished, sweeps, jemsweep, monkeypatch):
    finished(tiny_sweep(**CNN), sweeps)
    sweeps.write("theirs/sweep.json", b"")
    read = Path.read_bytes

    def refusing(path):
        if "theirs" in path.parts:
            raise PermissionError(13, "Permission denied")
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", refusing)
    assert [one["name"] for one in jemsweep("list --json")] == ["tiny"]
    assert "private to its owner" in jemsweep("status theirs", 1)


def test_a_model_has_features_in_a_shared_mlflow_only_when_asked(finished, new_mlflow, sweeps, jemsweep, monkeypatch):
    finished(tiny_sweep(**CNN), sweeps)
    new_mlflow("sweeps")
    save_pictures(Path("new"), ["a.png"])
    monkeypatch.setattr(Location, "is_private", False)
    jemsweep("sync tiny")
    (fitted,) = sweeps.root.rglob("fitted.safetensors")
    assert not [name for name in load_file(fitted) if "knn" in name]
    assert "lacks `knn`" in fitted.with_name("MODEL_CARD.md").read_text()
    columns = set(load(fitted.parent).predict("new"))
    assert columns & {"knn", "mahalanobis", "pca", "combined"} == {"mahalanobis", "pca", "combined"}

    records = Records(sweeps, "tiny")
    records.write_sweep(replace(records.read_sweep(), document=tiny_sweep(**CNN, tracking={"features": True}).document))
    jemsweep("sync tiny")
    (fitted,) = sweeps.root.rglob("fitted.safetensors")
    assert "scores/knn/bank" in load_file(fitted)


def test_a_score_of_ones_own_is_withheld_if_it_keeps_a_matrix():
    arrays = {"scores/Bank/rows": np.ones((9, 4)), "scores/Brightness/usual": np.ones(()), "scores/pca/axes": np.eye(2)}
    assert _scores_with_features(arrays) == {"Bank"}


def test_delete_finds_a_lost_databases_files_and_an_mlflow_that_it_is_not_told_of(
    finished, new_mlflow, sweeps, jemsweep, monkeypatch
):
    finished(tiny_sweep(**CNN), sweeps)
    new_mlflow("sweeps")
    jemsweep("sync tiny")
    new_mlflow("sweeps")  # which knows nothing of those files
    new_mlflow("mine")
    with monkeypatch.context() as told:
        told.setenv("MLFLOW_TRACKING_URI", "sqlite:///mine/mlflow.db")
        jemsweep("sync tiny")
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mine/mlflow.db")
    run = only_run(client)
    monkeypatch.chdir("mine")
    assert jemsweep(f"delete tiny --yes --json --store {sweeps.root}")["runs"] == 1
    assert client.get_run(run.info.run_id).info.lifecycle_stage == "deleted"
    assert [path.name for path in sweeps.root.rglob("*") if path.is_file()] == ["mlflow.db"]


@pytest.mark.parametrize("known_by", ["note", "lease"])
def test_delete_refuses_while_a_server_cannot_be_reached(finished, sweeps, jemsweep, monkeypatch, known_by):
    finished(tiny_sweep(**CNN), sweeps)
    records, server = Records(sweeps, "tiny"), f"127.0.0.1:{free_port()}"
    location = Location(f"http://me:hunter2@{server}", sweeps.root)
    if known_by == "note":
        note_destination(records, location, "tiny", 1)
    else:
        with Lease(records) as lease:
            lease.tracks_to = location.name
    assert [one.uri for one in destinations(records)] == [f"http://{server}"]
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv(TIMEOUT, "1")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "for another server")
    tokens, search = [], MlflowClient.get_experiment_by_name

    def watched(*arguments):
        tokens.append(os.environ.get("MLFLOW_TRACKING_TOKEN"))
        return search(*arguments)

    monkeypatch.setattr(MlflowClient, "get_experiment_by_name", watched)
    before = sweeps.keys("tiny")
    assert f"Set MLFLOW_TRACKING_URI to http://{server}" in jemsweep("delete tiny --yes", 1)
    assert (set(before) <= set(sweeps.keys("tiny")), tokens) == (True, [None])
    (warning,) = jemsweep("delete tiny --yes --skip-unreachable --json")["warnings"]
    assert (server in warning, sweeps.keys("tiny")) == (True, [])


def test_export_switches_off_the_telemetry_of_onnx_runtime_before_it_looks_for_it(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    seen = []
    monkeypatch.setattr(onnx_export, "find_spec", lambda _: seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
    with pytest.raises(JemsweepError, match="needs ONNX"):
        onnx_export.export_onnx(None, None, Path("model.onnx"))
    assert seen == ["1"]


def test_the_url_of_notify_is_in_neither_the_request_nor_the_store_and_is_read_once(store):
    url = "https://chat.example/hunter2"
    with sealed(Records(store, "tiny"), url) as seal:
        halves = json.dumps(seal).encode() + bytes.fromhex(seal["masked"]) + store.read(seal["key"])
        assert b"hunter2" not in halves
        assert unsealed(store, seal) == url
    with pytest.raises(JemsweepError, match="submit the sweep again"):
        unsealed(store, seal)


@pytest.mark.slow
def test_delete_finds_the_database_that_a_store_on_s3_has_in_another_folder(drive, new_mlflow, jemsweep, s3_uri):
    drive(tiny_sweep(**CNN), open_store(s3_uri))
    new_mlflow("sweeps")
    jemsweep(f"sync tiny --store {s3_uri}")
    os.chdir("sweeps")
    assert jemsweep(f"delete tiny --yes --json --store {s3_uri}")["runs"] == 1
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["mlflow.db"]
