"""Where MLflow is: at `MLFLOW_TRACKING_URI`, or else in a database beside the sweeps."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore


@dataclass(frozen=True)
class Location:
    uri: str
    folder: Path  # for the database, if it is ours, and for artifacts unless a server keeps them

    @classmethod
    def of(cls, store: Store) -> Self:
        folder = store.root if isinstance(store, FolderStore) else Path("sweeps").absolute()
        escaped = re.sub(r"[%?]", lambda match: quote(match[0]), str(folder))  # MLflow makes the folder as it is spelt
        return cls(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{escaped}/mlflow.db", folder)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:", "databricks"))

    @property
    def artifacts(self) -> str | None:
        return None if self.is_server else (self.folder / "mlflow.artifacts").as_uri()  # no sweep's name has a dot


def without_secrets(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
