"""Several writers at once, what people delete in MLflow, and what `sync` and `ui` say when MLflow is broken."""

import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Barrier, Thread

import pytest

from orchestrator.records.lease import DELETE, Lease
from orchestrator.records.storage import Records
from orchestrator.tracking import runs, server, turns
from orchestrator.tracking.connection import connect
from orchestrator.tracking.experiments import experiment_of
from orchestrator.tracking.location import Location, without_secrets
from orchestrator.tracking.notes import NOTE, OUR_PART, rewritten
from orchestrator.tracking.sync import sync_sweep
from orchestrator.tracking.tracker import Tracker
from tests.orchestrator.tracking.test_winners import CNN, only_run
from tests.samples import tiny_sweep
from tests.waiting import free_port, wait_for
from trainables.errors import JemsweepError


@pytest.fixture
def records(finished, new_mlflow, sweeps, monkeypatch):
    """A sweep that has no model to log, which would take most of the time."""
    monkeypatch.setattr(turns, "PAUSE", 0.1)
    monkeypatch.setattr("orchestrator.tracking.tracker.ROUND", 0.05)
    finished(tiny_sweep(**CNN), sweeps)
    new_mlflow(sweeps.root)
    records = Records(sweeps, "tiny")
    records.write_sweep(replace(records.read_sweep(), state="stopped"))
    return records


@pytest.fixture
def client(records):
    return connect(Location.of(records.store))


def test_two_syncs_at_once_leave_one_run(records, client):
    together = Barrier(2)

    def sync(_):
        together.wait()
        return sync_sweep(records)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(sync, range(2))) == [1, 1]
    assert only_run(client).info.run_id == records.read_trials()["cnn-000"].mlflow_run_id


def test_a_sync_leaves_it_to_a_driver_that_knows_mlflow_by_another_name(records, client, monkeypatch):
    own = Location.of(records.store)
    with Lease(records) as lease:
        tracker = Tracker(own, records, records.read_sweep(), pytest.fail, lease)
        tracker.publish(records.read_trials().values(), [])
        wait_for(tracker.run_ids)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{own.uri}?timeout=20")
        assert sync_sweep(records) is None
        tracker.close(records.read_sweep())


def test_a_sync_adds_nothing_to_a_sweep_that_is_being_deleted(records, client):
    with Lease(records, task=DELETE), pytest.raises(JemsweepError, match="is being deleted"):
        sync_sweep(records)
    assert not client.search_runs([client.get_experiment_by_name("tiny").experiment_id])


def test_a_writer_that_was_frozen_has_lost_its_turn(records, client):
    record = records.read_sweep()
    experiment = experiment_of(client, Location.of(records.store), record).experiment_id
    with turns.Turn(client, experiment, record) as frozen, ThreadPoolExecutor(1) as other:
        frozen.take()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("time.time", lambda: 1e9)
            frozen._beat()
        assert other.submit(sync_sweep, records).result() == 1
        with pytest.raises(JemsweepError, match="took over"):
            frozen.confirm()


def test_doubles_are_merged_with_all_that_people_gave_them(records, client):
    location, record, trial = Location.of(records.store), records.read_sweep(), records.read_trials()["cnn-000"]
    unaware = [runs.Runs(client, location, records, record) for _ in range(2)]
    first, second = (one.write(trial, [trial.id]) for one in unaware)
    records.write_trial(replace(trial, mlflow_run_id=first))
    ours = client.get_run(first).data.tags[NOTE]
    for run, who in ((first, "Ann"), (second, "Bob")):
        client.set_tag(run, NOTE, f"{ours}\n\n{who} was here.")
        client.set_tag(run, "checked", who)
        client.log_text(run, who, "notes.txt")
    client.update_run(second, name="Bob's")

    assert sync_sweep(records) == 1
    run = only_run(client)
    assert (run.info.run_id, run.info.run_name) == (first, "Bob's")
    assert run.data.tags[NOTE] == f"{ours}\n\nAnn was here.\n\nBob was here."
    assert sorted(value for key, value in run.data.tags.items() if key.startswith("checked")) == ["Ann", "Bob"]
    assert sorted(file.read_text() for file in location.artifact_folder.rglob("notes.txt")) == ["Ann", "Bob"]

    client.delete_run(first)
    assert sync_sweep(records, restore=False) == 0
    assert sync_sweep(records) == 1
    assert only_run(client).data.tags == run.data.tags


def test_a_trial_that_leaves_the_front_loses_its_tag(records, client):
    writer = runs.Runs(client, Location.of(records.store), records, records.read_sweep())
    for on_front, tag in ((True, "true"), (False, None)):
        writer.write(records.read_trials()["cnn-000"], [], on_front)
        assert only_run(client).data.tags.get("jemsweep.front") == tag


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("Winner. I agree. To pull it:\n\n    jemsweep pull x", "I agree."),
        ("Winner. To pull it:\r\nAsk Ann first.\r\n    jemsweep pull x", "Ask Ann first."),
        ("Winner. To pull it:\n\n    jemsweep pull y", "jemsweep pull y"),
        ("All of it is mine.", "All of it is mine."),
    ],
)
def test_a_former_winner_keeps_only_what_was_typed_into_its_description(typed, kept):
    assert rewritten({NOTE: typed, OUR_PART: "Winner. To pull it:\n\n    jemsweep pull x"}, "")[NOTE] == kept


def test_ui_checks_the_port_and_the_whole_database_before_it_syncs(records, client, jemsweep):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))  # by a server that does not listen yet
        assert "is in use" in jemsweep(f"ui --port {taken.getsockname()[1]}", 2)
    assert client.get_experiment_by_name("tiny") is None

    with closing(sqlite3.connect("sweeps/mlflow.db")) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'trace_info'")
        ((size,),) = database.execute("PRAGMA page_size")
    with Path("sweeps/mlflow.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert "is damaged, so move it away" in jemsweep(f"ui --port {free_port()}", 1)


def test_ui_links_to_the_trials_of_the_stores_sweeps_and_of_no_deleted_one(records, client):
    sync_sweep(records)
    link = "tiny: http://lab/#/experiments/1/runs?workflowType=machine_learning&viewStateShareKey=jemsweep"
    assert server._links(records.store, "http://lab/").splitlines()[0] == link
    records.store.erase("tiny")
    assert server._links(records.store, "http://lab") == "http://lab/#/experiments?workflowType=machine_learning"


@pytest.mark.parametrize(
    ("status", "words"),
    [(None, "broke off"), (503, "is down"), (401, "refuses the credentials"), (200, "is not found"), (418, "failed")],
)
def test_a_servers_failure_is_put_in_plain_words_without_secrets(records, jemsweep, monkeypatch, status, words):
    class Answers(BaseHTTPRequestHandler):
        def do_GET(self):
            if status:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(b"<p>hunter2</p>")

    with HTTPServer(("127.0.0.1", 0), Answers) as broken:
        Thread(target=broken.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url := f"http://127.0.0.1:{broken.server_port}")
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "hunter2")
        said = jemsweep("sync tiny", 1)
        broken.shutdown()
    assert f"MLflow at {url} {words}" in said
    assert "hunter2" not in said


def test_a_password_with_a_slash_is_a_secret_too():
    assert without_secrets("http://me:hun/ter2@host:5000/a") == "http://host:5000/a"
    assert without_secrets("http://host:5000/Users/me@lab") == "http://host:5000/Users/me@lab"
