import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from orchestrator.tune import internals

ROOT = Path(__file__).parents[3]
LIST_A_PRIVATE_RAY = """
import os, psutil

from orchestrator.privacy import stay_private
from orchestrator.store import open_store

stay_private(open_store("."))

from orchestrator.tune.cluster import connect

with connect() as cluster:
    assert cluster.call(int, {"CPU": 1, "GPU": 0}) == 0
    words = [word for child in psutil.Process().children() for word in child.cmdline()]
    (session,) = {word.partition("=")[2] for word in words if word.startswith("--session_dir=")}
    assert os.stat(session).st_mode & 0o777 == 0o700
    print(*(word for child in psutil.Process().children() for word in child.cmdline()[:3]))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has CPU affinity")
def test_a_private_ray_takes_only_the_cpus_that_the_process_may_use():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert internals.usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, before)


@pytest.mark.slow
def test_a_private_ray_works_without_the_processes_that_only_watch_it(tmp_path):
    command = [sys.executable, "-c", LIST_A_PRIVATE_RAY]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=200).stdout
    assert "raylet" in listed
    assert "monitor.py" not in listed
    assert "dashboard.py" not in listed


def test_rays_internals_are_used_in_one_module():
    private = re.compile(r"ray\._|ray\.[\w.]+\._|tune\.execution|temporary_state|_temp_dir|_client_job")
    users = [file.name for file in (ROOT / "orchestrator").rglob("*.py") if private.search(file.read_text())]
    assert users == ["internals.py"]


def test_only_the_release_of_ray_that_is_tested_is_allowed():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (ray,) = [one for one in map(Requirement, dependencies) if one.name == "ray"]
    tested = Version(version("ray"))
    nearby = [f"{tested.major}.{tested.minor + step}.0" for step in (-1, 0, 1)]
    assert [one in ray.specifier for one in nearby] == [False, True, False]
