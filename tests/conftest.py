import os
import shutil
import subprocess
from uuid import uuid4

import boto3
import pytest
import torch
from botocore.exceptions import BotoCoreError, ClientError
from hypothesis import settings

from orchestrator.store import open_store
from tests.waiting import free_port, wait_for

NO_S3 = "SeaweedFS (`weed`) is not on the PATH, so the S3 tests were skipped. `make s3-server` installs it."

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
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def s3_server(isolated, tmp_path_factory):
    """The environment that reaches a SeaweedFS with the bucket `sweeps`."""
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_S3)
    folder, port = tmp_path_factory.mktemp("seaweed"), free_port()
    keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": uuid4().hex}
    environment = keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_DEFAULT_REGION": "us-east-1"}
    command = f"weed mini -ip 127.0.0.1 -ip.bind 127.0.0.1 -s3.port {port} -master.telemetry=false".split()
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", **{k.lower(): v for k, v in keys.items()}
    )

    def ready():
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="sweeps")
            return client.put_object(Bucket="sweeps", Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            return False

    with (folder / "log").open("w") as log:
        server = subprocess.Popen([*command, "-dir", folder], env=os.environ | keys, stdout=log, stderr=log, cwd=folder)
    try:
        wait_for(ready)
        yield environment
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def s3_uri(s3_server, monkeypatch):
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://sweeps/{uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return open_store(request.getfixturevalue("s3_uri") if request.param == "s3" else str(tmp_path / "sweeps"))


def pytest_terminal_summary(terminalreporter):
    if any(NO_S3 in str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])):
        terminalreporter.write_line(NO_S3, yellow=True, bold=True)
