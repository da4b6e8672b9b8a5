"""Which changes a started sweep can take: those that leave its ended trials true."""

import re

from search_spaces.documents import flattened
from search_spaces.schema import Sweep

# Paths are free because fingerprints say whether the data is the same.
FREE = re.compile(
    r"search\.(trials|repeats|max_concurrent|max_time)"
    r"|(resources|tracking|timeouts)\..*|code|description|tags\..*"
    r"|models\.[^.]+\.(trials|repeats|resources\..*)"
    r"|(data|ood\.[^.]+)\.(path|images)"
)


def conflicts(started: Sweep, wanted: Sweep) -> list[str]:
    """A line for each key that differs and may not."""
    before, after = started.document, wanted.document
    lines = []
    for section in ("models", "ood"):
        for name in sorted(before[section].keys() - after[section].keys()):
            lines.append(f"{section}.{name}: was there, and is now left out")
            del before[section][name]
        for name in sorted(after[section].keys() - before[section].keys()):
            if after[section].pop(name).get("use") == "search":
                lines.append(f"ood.{name}: is new, and would steer the search; it can be added with `use: test`")
    old, new = dict(flattened(before)), dict(flattened(after))
    differing = [key for key in old | new if old.get(key) != new.get(key) and not FREE.fullmatch(key)]
    return lines + [f"{key}: was {old.get(key, 'not set')}, is now {new.get(key, 'not set')}" for key in differing]
