"""The files of runs and logged models: who may read them, and their removal."""

import stat
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

from orchestrator.tracking.location import Location
from trainables.private_files import make_private, private_folder


def prepare_folder(location: Location) -> None:
    """Makes the folder before MLflow does, which would leave it open to everyone."""
    if not location.is_server:
        private_folder(location.artifact_folder / "models")
        if location.artifact_folder.stat().st_mode & stat.S_IRWXO:
            make_private(location.artifact_folder)


def keep_private(location: Location, uri: str) -> None:
    """Call it after a write to the artifacts of a run or a model, which lie in `…/ITS_ID/artifacts`."""
    if not location.is_server and uri.startswith(("file:", "/")) and uri.endswith("/artifacts"):
        make_private(Path(local_file_uri_to_path(uri)).parent)
