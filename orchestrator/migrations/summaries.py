"""`summary.json`, which has no format number: its fields tell its age."""

from typing import Any


def is_outdated(summary: dict[str, Any]) -> bool:
    """Whether it lacks fields that only the trials' records can give, so that it must be made again."""
    return "front" not in summary


def migrate_line(line: dict[str, Any]) -> None:
    """A trial's line, as far as a lost record is rebuilt from it."""
    line.setdefault("revision", 0)
    line.setdefault("given", None)
