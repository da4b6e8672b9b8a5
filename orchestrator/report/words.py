"""How the report writes numbers and lists."""

import math
import re
from collections.abc import Sequence
from typing import Any

from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.operating_points import threshold_text

CODE = re.compile(r"`([a-z-][\w .=/-]*)`")  # a command or a key, within a sentence


class ThresholdCell(float):
    """A number that people copy, so it is written with all the digits that matter."""


def written(cell: Any) -> str:
    """A table's number or text. What is missing or undefined is left blank."""
    if isinstance(cell, ThresholdCell):
        return threshold_text(cell)
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        return f"{cell:.2g}" if 0 < abs(cell) < 0.001 else decimal(cell)
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell or ""


def decimal(value: float) -> str:
    """Three places, and no sign on what rounds to zero."""
    return f"{value:z.3f}".replace("-", "−")


def ends(low: float, high: float) -> str:
    return "no interval" if math.isnan(low) else f"{decimal(low)} to {decimal(high)}"


def spelt(estimate: Estimate) -> str:
    return f"{decimal(estimate.value)} ({ends(*estimate.interval())})"


def listed(names: Sequence[str], most: int = 8, last: str = "and") -> str:
    """As in "a, b and c". Of more than `most` names, the rest are counted."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def class_in_words(name: str) -> str:
    """A bare `1` would puzzle."""
    return f"class {name}" if name.isdecimal() else name
