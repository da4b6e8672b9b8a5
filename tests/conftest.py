import gc
import os
import shutil
from pathlib import Path
from uuid import uuid4

import pytest
import torch
from hypothesis import settings

from orchestrator.privacy import NO_TELEMETRY
from orchestrator.store import open_store
from tests.servers import Seaweed

NO_S3 = "The S3 tests were skipped for want of SeaweedFS (`weed`). `make test` fetches it with micromamba or conda."

os.environ.update(NO_TELEMETRY)  # before any test's module imports a library
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # as in a trial, so that results agree bit for bit


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's servers, credentials or cache, and no library calls home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_", "MLFLOW_", "JEMSWEEP_"))]:
            patch.delenv(name)
        for name, value in {
            "JEMSWEEP_CACHE": str(tmp_path_factory.mktemp("cache")),
            **NO_TELEMETRY,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # or Ray's workers would yield to the tests that run beside them
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def s3_server(isolated, tmp_path_factory):
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_S3)
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def s3_uri(s3_server, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://sweeps/{uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return open_store(request.getfixturevalue("s3_uri") if request.param == "s3" else str(tmp_path / "sweeps"))


@pytest.fixture(scope="session")
def new_mlflow(isolated, tmp_path_factory):
    """`new_mlflow(folder)` puts an empty MLflow database in a store's folder. MLflow takes seconds to make one."""
    from mlflow import MlflowClient

    empty = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{empty}")

    def new_mlflow(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(empty, folder)

    return new_mlflow


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all that the libraries have imported


def pytest_terminal_summary(terminalreporter):
    if any(NO_S3 in str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])):
        terminalreporter.write_line(NO_S3, yellow=True, bold=True)
