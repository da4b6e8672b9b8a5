"""Where MLflow is, and how its client behaves. Importing this module loads no MLflow."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore
from search_spaces.schema import SweepConfig
from trainables.errors import InputError

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
UPLOAD_SECONDS = 60  # for any upload, and one more for each megabyte
UPLOADING = threading.Event()
CLIENT_SWITCHES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # its default tries a dead server for four minutes
    TIMEOUT: "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


@dataclass(frozen=True)
class Location:
    """The MLflow that a store's sweeps are written to: at `MLFLOW_TRACKING_URI`, or else a database beside them."""

    uri: str
    folder: Path  # for the database, if it is ours, and for artifacts unless a server keeps them
    is_ours: bool = False  # it is the database beside the sweeps, and not one that the user has named

    @classmethod
    def of(cls, store: Store) -> Self:
        own, named = cls.beside(store), os.environ.get("MLFLOW_TRACKING_URI")
        if not named:
            return own
        return cls(re.sub(r"^sqlite:///(?![/:])", lambda _: _sqlite_in(Path.cwd()), named), own.folder)

    @classmethod
    def beside(cls, store: Store) -> Self:
        folder = store.root if isinstance(store, FolderStore) else Path("sweeps").absolute()
        return cls(f"{_sqlite_in(folder)}mlflow.db", folder, is_ours=True)

    @staticmethod
    def is_shared(store: Store) -> bool:
        """Whether whoever sees the store finds the same MLflow, and not one in their own folder."""
        return isinstance(store, FolderStore) or bool(os.environ.get("MLFLOW_TRACKING_URI"))

    @property
    def name(self) -> str:
        return without_secrets(self.uri)

    @property
    def exists(self) -> bool:
        """False of a database of ours that has not been made yet."""
        return not self.is_ours or self.database.exists()

    @property
    def database(self) -> Path:
        """The file, if it is one."""
        return Path(unquote(self.uri.removeprefix("sqlite:///").partition("?")[0]))

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:", "databricks"))

    @property
    def is_private(self) -> bool:
        """Whether it is a file, which no more people can read than can read the store."""
        return self.uri.startswith("sqlite:")

    @property
    def artifact_folder(self) -> Path:
        return self.folder / "mlflow.artifacts"  # no sweep's name has a dot

    def check(self, sweep: SweepConfig) -> None:
        """Refuses the names that Databricks would, with the settings that mend them."""
        if not self.uri.startswith("databricks"):
            return
        tracking = sweep.file.tracking
        if not (tracking.experiment or "").startswith("/"):
            raise InputError(
                "Databricks names an experiment by its path in the workspace. "
                f"Set tracking.experiment=/Users/YOUR_LOGIN/{sweep.name}."
            )
        in_unity_catalog = os.environ.get("MLFLOW_REGISTRY_URI", "databricks-uc").startswith("databricks-uc")
        if tracking.register and in_unity_catalog and str(tracking.register).count(".") != 2:
            raise InputError(
                "Databricks registers a model in a catalog and a schema. "
                f"Set tracking.register=CATALOG.SCHEMA.{sweep.name}."
            )


def _sqlite_in(folder: Path) -> str:
    """Only what would break the URL is escaped, since MLflow also makes a folder of the path as it is spelt."""
    return f"sqlite:///{re.sub(r'[%?]', lambda match: quote(match[0]), str(folder))}/"


def quiet_client() -> None:
    """Makes MLflow's client silent and quick to give up. Call it before MLflow is imported."""
    for name, value in CLIENT_SWITCHES.items():
        os.environ.setdefault(name, value)
    logging.getLogger("mlflow").addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module="mlflow")


@contextmanager
def uploading(folder: Path) -> Iterator[None]:
    """Waits longer during the block, since a server answers only once it has passed the files on to its own storage."""
    usual = os.environ.get(TIMEOUT, CLIENT_SWITCHES[TIMEOUT])
    megabytes = sum(file.stat().st_size for file in folder.rglob("*")) // 10**6
    os.environ[TIMEOUT] = str(max(int(usual), UPLOAD_SECONDS + megabytes))
    UPLOADING.set()
    try:
        yield
    finally:
        os.environ[TIMEOUT] = usual
        UPLOADING.clear()


def without_secrets(text: str) -> str:
    """Removes the credentials from every URL in a text."""
    without_login = re.sub(r"://([^/\s:@]*:(?!\d+/)\S*|[^/\s]*)@", "://", text)  # a password may hold a slash
    return re.sub(r"(?i)((?:password|token|secret)=)[^&\s]*", r"\1…", without_login)
