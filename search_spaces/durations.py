"""Lengths of time, written as seconds or as `90s`, `45m`, `1h30m` or `7d`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
YEAR = 365 * UNITS["d"]
TERM = r"(\d+(?:\.\d+)?) ?([dhms])(?:ays?|ours?|in(?:utes?)?|ec(?:onds?)?)? ?"


def _seconds(written: Any) -> float:
    seconds = written if type(written) in (int, float) else 0
    if isinstance(written, str) and re.fullmatch(f"(?:{TERM})+", written.lower()):
        seconds = sum(float(count) * UNITS[unit] for count, unit in re.findall(TERM, written.lower()))
    if not seconds > 0:
        raise ValueError(f"{written!r} is no length of time: write seconds, or something like 45m, 12h or 7d")
    return seconds


Duration = Annotated[float, BeforeValidator(_seconds)]


def spoken(seconds: float) -> str:
    for unit, name in ((86400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
