"""The files of runs and logged models: who may read them, and their removal."""

import json
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from orchestrator.tracking.location import Location
from search_spaces.documents import read_document
from trainables.errors import JemsweepError
from trainables.inference.manifest import MODEL_MANIFEST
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


def remove(location: Location, owner: str, uri: str) -> bool:
    """Removes the artifacts of the run or the model with this id, which MLflow would keep. False if it may not."""
    if not uri.endswith(f"/{owner}/artifacts"):
        return False
    try:
        get_artifact_repository(uri, location.uri).delete_artifacts()
    except Exception:  # each kind of storage has errors of its own, and some cannot delete at all
        return False
    for above in (location.artifact_folder, location.artifact_folder / "models"):
        shutil.rmtree(above / Path(owner).name, ignore_errors=True)
    return True


def folders_of(sweep: str, artifact_folder: Path) -> Iterator[Path]:
    """Those of this sweep's runs and models, by what they hold: a database that was made anew knows nothing of them."""
    for file in list(artifact_folder.glob("*/artifacts/sweep.yaml")):
        with suppress(JemsweepError):
            if read_document(file).get("name") == sweep:
                yield file.parents[1]
    for file in list(artifact_folder.glob(f"models/*/artifacts/data/*/{MODEL_MANIFEST}")):
        with suppress(OSError, ValueError):
            if json.loads(file.read_bytes()).get("sweep") == sweep:
                yield file.parents[3]
