"""Opening MLflow's client, and how long it waits for an answer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow import MlflowClient

from orchestrator.tracking import database
from orchestrator.tracking.location import CLIENT_SWITCHES, Location

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
UPLOAD_SECONDS = 60  # for any upload, and one more for each megabyte


def connect(location: Location) -> MlflowClient:
    if location.is_ours:
        database.make_usable(location)
    return MlflowClient(location.uri)


@contextmanager
def uploading(folder: Path) -> Iterator[int]:
    """Waits longer during the block, since a server answers only once it has passed the files on to its own storage.

    Gives the seconds that it waits.
    """
    usual = os.environ.get(TIMEOUT, CLIENT_SWITCHES[TIMEOUT])
    megabytes = sum(file.stat().st_size for file in folder.rglob("*")) // 10**6
    seconds = max(int(usual), UPLOAD_SECONDS + megabytes)
    os.environ[TIMEOUT] = str(seconds)
    try:
        yield seconds
    finally:
        os.environ[TIMEOUT] = usual
