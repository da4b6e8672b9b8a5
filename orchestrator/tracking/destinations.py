"""Where a sweep's runs went, so that `delete` finds them from any shell. Each is a file in the sweep's `mlflow/`."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.records.lease import holders
from orchestrator.records.storage import Records
from orchestrator.store.base import Outage, StoreError
from orchestrator.store.folder import FolderStore
from orchestrator.tracking.location import Location
from trainables.errors import JemsweepError
from trainables.settings.parsing import from_json, to_json


@dataclass(frozen=True)
class Destination:
    """An experiment in an MLflow."""

    uri: str  # without secrets
    experiment: str | None = None
    created: int | None = None  # the experiment's time, by which a server is known under another name
    folder: str | None = None  # which holds `mlflow.artifacts`, unless the store or a server does

    def location(self, records: Records) -> Location:
        return Location(self.uri, Path(self.folder) if self.folder else Location.beside(records.store).folder)


def note_destination(records: Records, location: Location, experiment: str, created: int | None) -> None:
    """Call it before the first run is written. A store's own database moves with it, and needs no note."""
    in_store = isinstance(records.store, FolderStore)
    if in_store and location.is_ours:
        return
    folder = None if in_store or location.is_server else str(location.folder)
    content = to_json(Destination(location.name, experiment, created, folder))
    key = records.key("mlflow", f"{hashlib.sha256(content).hexdigest()[:16]}.json")
    try:
        if records.store.read(key) != content:
            records.store.write(key, content)
    except StoreError as error:  # whoever may only read the store can still fill an MLflow of their own
        if isinstance(error, Outage):
            raise


def destinations(records: Records) -> list[Destination]:
    """Those that are noted, and any other server that a driver's lease names."""
    noted = []
    for key in records.store.keys(records.key("mlflow")):
        stored = records.store.read(key) or b""
        with suppress(JemsweepError):  # a damaged sweep can be deleted
            noted.append(from_json(Destination, stored, key))
    leased = {one.tracks_to for one in holders(records) if one.tracks_to} - {one.uri for one in noted}
    return noted + [Destination(uri) for uri in sorted(leased) if not uri.startswith("sqlite:")]
