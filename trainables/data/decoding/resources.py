"""The CPUs and memory that this process may really use. A container or a batch job has less than its machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")

# For cgroup v2 and then v1: the limit, the use, and the line of `memory.stat` that counts files which can be dropped.
MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.high", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
# For cgroup v2 and then v1: the files that hold a quota of CPU time and its period.
CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def usable_cpus() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        for names in CPU_FILES:
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    counts.append(math.ceil(quota / period))
    return min(counts)


def free_memory() -> int:
    """In bytes."""
    amounts = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        for limit, use, droppable in MEMORY_FILES:
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                amounts.append(int((folder / limit).read_text()) - _used(folder, use, droppable))
    return max(0, min(amounts))


def _used(folder: Path, use: str, droppable: str) -> int:
    used = 0
    with suppress(OSError, ValueError):
        used = int((folder / use).read_text())
        statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        used -= int(statistics.get(droppable, 0))
    return used


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, since each may set a limit."""
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        is_v2 = controllers == ""
        if is_v2 or controller in controllers.split(","):
            root = CGROUP_ROOT if is_v2 else CGROUP_ROOT / controller
            below = Path(own.lstrip("/"))
            yield from (root / folder for folder in (below, *below.parents))
