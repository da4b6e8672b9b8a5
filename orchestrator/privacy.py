"""Switches off the libraries' calls home, so that a local run opens no connection beyond loopback."""

import os
import secrets
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "true",
}


def stay_private(store: Store) -> None:
    """Call it before Ray or MLflow is imported."""
    os.environ.update(NO_TELEMETRY)
    if not cluster_address():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this keeps Ray on loopback
        # This keeps the machine's other users out. A process cannot change its token once Ray has read it.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
        os.environ.setdefault("RAY_AUTH_MODE", "token")  # without which an older Ray ignores the token
    if isinstance(store, FolderStore) and not os.environ.get("MLFLOW_TRACKING_URI"):
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # otherwise a machine's role may be needed


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


@contextmanager
def scratch_home() -> Iterator[Path]:
    """A home for a private Ray. Without this file in it, a head asks the cloud metadata addresses who hosts it."""
    with TemporaryDirectory(prefix="jemsweep-") as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield Path(folder)


@contextmanager
def at_home(folder: Path) -> Iterator[None]:
    """Processes started in this block take the folder for their home, but still find the user's packages."""
    home = str(Path.home())
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(folder))
    try:
        yield
    finally:
        os.environ["HOME"] = home
