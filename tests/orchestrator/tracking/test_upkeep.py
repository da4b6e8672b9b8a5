"""MLflow after an upgrade, after a store was copied, behind a slow upload, and under Databricks' rules for names."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from alembic import command
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository
from mlflow.store.db.utils import _get_alembic_config
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from orchestrator.tracking.location import TIMEOUT, UPLOADING, Location, uploading
from tests.orchestrator.tracking.test_winners import CNN, only_run
from tests.samples import tiny_sweep
from trainables.errors import InputError


def sql(database, statement):
    with closing(sqlite3.connect(database)) as opened, opened:
        return opened.execute(statement).fetchall()


@pytest.mark.slow
def test_an_old_database_in_a_store_that_was_copied_without_its_report(finished, sweeps, jemsweep):
    finished(tiny_sweep(**CNN), sweeps, report=True)
    jemsweep("sync tiny")
    client = MlflowClient(f"sqlite:///{sweeps.root}/mlflow.db")
    client.set_tag(only_run(client).info.run_id, "mine", "kept")
    client.delete_tag(only_run(client).info.run_id, "jemsweep.report")  # as if it had never been sent
    shutil.copytree("sweeps", "copy", ignore=shutil.ignore_patterns("report", "report.html"))
    shutil.rmtree("sweeps")
    _artifact_repos_cache.clear()  # as in a new process
    command.downgrade(_get_alembic_config("sqlite:///copy/mlflow.db"), "-1")
    old = sql("copy/mlflow.db", "SELECT * FROM alembic_version")

    jemsweep("sync tiny --store copy")
    client = MlflowClient(f"sqlite:///{Path.cwd()}/copy/mlflow.db")
    run = only_run(client)
    assert run.data.tags["mine"] == "kept"
    (backup,) = Path("copy").glob("mlflow.db.before-*")
    assert sql(backup, "SELECT * FROM alembic_version") == old != sql("copy/mlflow.db", "SELECT * FROM alembic_version")
    assert "can be trusted" in Path("copy/mlflow.artifacts", run.info.run_id, "artifacts/report.html").read_text()
    assert not Path("sweeps").exists()

    Path("copy/tiny/sweep.json").write_text("{")
    assert jemsweep("delete tiny --store copy --yes --json")["runs"] == 1


def test_a_database_that_cannot_be_used_comes_with_the_right_advice(finished, sweeps, jemsweep):
    finished(tiny_sweep(**CNN), sweeps)
    sql("sweeps/mlflow.db", "CREATE TABLE alembic_version AS SELECT 'of-the-future' AS version_num")
    assert "pip install -U mlflow" in jemsweep("sync tiny", 1)
    Path("sweeps/mlflow.db").write_text("This is no database, and never was one." * 10)
    assert "move it away" in jemsweep("sync tiny", 1)


class SlowStorage(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1.2)
        self.send_response(200)
        self.end_headers()


@pytest.mark.slow
def test_an_upload_may_take_longer_than_a_request(tmp_path, monkeypatch):
    monkeypatch.setenv(TIMEOUT, "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    (tmp_path / "weights").write_bytes(bytes(3 * 10**6))
    with HTTPServer(("127.0.0.1", 0), SlowStorage) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        artifacts = HttpArtifactRepository(f"http://127.0.0.1:{server.server_port}/api/2.0/mlflow-artifacts/artifacts")
        with uploading(tmp_path):
            assert (os.environ[TIMEOUT], UPLOADING.is_set()) == ("63", True)
            artifacts.log_artifacts(str(tmp_path))
        with pytest.raises(MlflowException, match="timed out"):
            artifacts.log_artifacts(str(tmp_path))
        server.shutdown()
    assert not UPLOADING.is_set()


def test_databricks_needs_a_path_and_three_levels(sweeps, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    check = Location.of(sweeps).check  # which opens no connection
    with pytest.raises(InputError, match=r"tracking\.experiment=/Users/"):
        check(tiny_sweep())
    with pytest.raises(InputError, match=r"tracking\.register=CATALOG\.SCHEMA\.tiny"):
        check(tiny_sweep(tracking={"experiment": "/Shared/tiny", "register": True}))
    check(tiny_sweep(tracking={"experiment": "/Shared/tiny", "register": "main.xray.tiny"}))
