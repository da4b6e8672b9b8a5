"""What a start puts in the store before the sweep has a record."""

import re

from orchestrator.records.storage import Records

UPLOAD = re.compile(
    r"data/(index-)?[0-9a-f]{32}[\w-]*\.(json|pixels|features|safetensors)|table-[0-9a-f]{32}\.json\.gz"
)


def is_upload(records: Records, key: str) -> bool:
    return bool(UPLOAD.fullmatch(key.removeprefix(records.key(""))))


def holds_only_uploads(records: Records, besides: int | None = None) -> bool:
    """Whether a name has what a killed start or `estimate` leaves, but no sweep. The lease `besides` does not count.

    A folder with any other file is not taken for one: it may be the user's own.
    """
    keys = [key for key in records.store.keys(records.name) if key != records.key("leases", f"{besides or 0:06}.json")]
    others = re.compile(re.escape(records.name) + r"/(leases/.*|data/index[\w-]*\.json)")
    return bool(keys) and all(is_upload(records, key) or others.fullmatch(key) for key in keys)
