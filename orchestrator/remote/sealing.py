"""Takes the URL of `notify` to a job's driver. The head keeps a job's request, so that holds only half of it.

The URL is masked with random bytes, a one-time pad. They wait in the store, until the driver reads and deletes them.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from orchestrator.records.storage import Records
from orchestrator.store.base import Store
from trainables.errors import JemsweepError


@contextmanager
def sealed(records: Records, url: str | None) -> Iterator[dict[str, str] | None]:
    """Gives what goes into the request. After Ctrl-C the job goes on, so the pad is left for it."""
    if not url:
        yield None
        return
    key, pad = records.key(f".notify.{uuid4().hex}"), secrets.token_bytes(len(url.encode()))
    records.store.write(key, pad)
    try:
        yield {"key": key, "masked": _masked(url.encode(), pad).hex()}
    except Exception:
        records.store.delete(key)
        raise


def unsealed(store: Store, seal: dict[str, str] | None) -> str | None:
    """The URL. It can be had only once."""
    if not seal:
        return None
    pad = store.read(seal["key"])
    if pad is None:
        raise JemsweepError(
            f"{store.address(seal['key'])}, with which `notify` is read once, is not there. Check that the cluster "
            "sees the same store, and submit the sweep again."
        )
    store.delete(seal["key"])
    return _masked(bytes.fromhex(seal["masked"]), pad).decode()


def _masked(content: bytes, pad: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(content, pad, strict=True))
