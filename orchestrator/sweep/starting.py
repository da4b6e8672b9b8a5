"""A start takes the sweep's lease before it reads or uploads anything, so that of two at once only one does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from orchestrator.inputs.staging import unused_uploads
from orchestrator.records.lease import AMEND, DRIVE, START, Holder, Lease, refuse_if_held
from orchestrator.records.storage import Records
from orchestrator.store.base import StoreError
from orchestrator.store.folder import FolderStore
from trainables.errors import JemsweepError


@contextmanager
def starting(
    records: Records,
    expiry: float = Holder.expiry,
    task: str = START,
    say: Callable[[str], None] | None = None,
    submitted: Holder | None = None,
) -> Iterator[Lease]:
    """Holds the lease during the block. A start that is refused leaves the store as it was."""
    store = records.store
    new_folder = store.root if isinstance(store, FolderStore) and not store.root.exists() else None
    if say:
        refuse_if_held(records, say)
    try:
        with Lease(records, expiry, task, submitted) as lease:
            try:
                yield lease
            except Exception as error:  # after Ctrl-C the uploads stay, for the next try
                if lease.task != DRIVE and not isinstance(error, StoreError):
                    drop_unused_uploads(lease)
                raise
    finally:
        if new_folder:
            with suppress(OSError):
                new_folder.rmdir()  # which fails if the sweep has begun in it


def drop_unused_uploads(lease: Lease) -> None:
    """They may be other patients' images. If that cannot be done now, the next driver does it at its end."""
    records = lease.records
    with suppress(JemsweepError), nullcontext() if lease.still_held() else Lease(records, task=AMEND):
        for key in unused_uploads(records):
            records.store.delete(key)
