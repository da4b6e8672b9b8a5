"""Decoding keeps within a container's limits, on a made-up machine with 64 CPUs and 1 TiB."""

import os
from types import SimpleNamespace

import pytest

from trainables.data.cache import workers
from trainables.data.decoding import resources

GIB = 2**30
V1, V2 = "4:memory:/job/step\n2:cpu,cpuacct:/job/step", "0::/job/step"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=1024 * GIB))
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    return tmp_path


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        (V2, {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, 32),
        (V2, {"cpu.max": "250000 100000"}, 3),
        (V2, {"job/cpu.max": "400000 100000", "job/step/cpu.max": "800000 100000"}, 4),
        (V2, {"job/memory.max": 4 * GIB, "job/memory.current": 3 * GIB}, 2),
        (V2, {"memory.max": 4 * GIB, "memory.current": 4 * GIB, "memory.stat": f"inactive_file {3 * GIB}"}, 6),
        (V2, {"memory.max": GIB // 8}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 32),
        (V1, {"cpu/job/cpu.cfs_quota_us": 50000, "cpu/job/cpu.cfs_period_us": 100000}, 1),
        (V1, {"memory/memory.limit_in_bytes": 3 * GIB, "memory/memory.usage_in_bytes": GIB}, 4),
    ],
)
def test_cgroup_limits(machine, own, files, expected):
    for name, text in (files | {"own": own}).items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert workers() == expected


def test_affinity_and_large_pictures(machine, monkeypatch):
    assert workers(picture_bytes=20 * GIB) == 5
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4})
    assert workers() == 2
