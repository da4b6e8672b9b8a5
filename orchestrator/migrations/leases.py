"""A driver's lease, which has no format number."""

from typing import Any


def migrate_lease(lease: dict[str, Any]) -> None:
    lease.setdefault("began", lease["heartbeat"])  # so its driver's time is not counted
