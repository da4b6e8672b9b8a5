"""A sign that a sweep is starting. Reading its data may take an hour, and only then is its record written."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from orchestrator.records.lease import BEATS, Holder
from orchestrator.records.storage import Records
from orchestrator.store.base import StoreError
from orchestrator.store.folder import FolderStore
from trainables.errors import JemsweepError
from trainables.settings.parsing import from_json, to_json

SIGN = "starting.json"


@contextmanager
def starting(records: Records) -> Iterator[None]:
    """Shows the sweep as starting during the block. It leaves no trace, so that a refused start changes nothing."""
    store, key = records.store, records.key(SIGN)
    new_folder = store.root if isinstance(store, FolderStore) and not store.root.exists() else None
    me = Holder.this_process(0, Holder.expiry)
    over = threading.Event()

    def show() -> None:
        while not over.is_set():
            with suppress(StoreError):  # the start itself says what is wrong with the store
                store.write(key, to_json(replace(me, heartbeat=time.time())))
            over.wait(me.expiry / BEATS)
        with suppress(StoreError, OSError):
            store.delete(key)
            if new_folder:
                new_folder.rmdir()  # which fails if the sweep has begun in it

    thread = threading.Thread(target=show, name="starting", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(5)  # seconds. A sign that stays behind is ignored once its process is gone


def starter(records: Records) -> Holder | None:
    """The living process that is starting the sweep, if there is one."""
    stored = records.store.read(records.key(SIGN)) or b""
    with suppress(JemsweepError):  # it is missing or damaged
        sign = from_json(Holder, stored, SIGN)
        return sign if sign.alive else None
    return None
