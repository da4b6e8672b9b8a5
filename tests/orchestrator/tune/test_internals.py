import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.tune import internals

ROOT = Path(__file__).parents[3]
LIST_A_PRIVATE_RAY = """
import os, psutil

from orchestrator.privacy import stay_private
from orchestrator.store import open_store

stay_private(open_store("."))

from orchestrator.tune.cluster import connect

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

with connect() as cluster:
    assert str(cluster).startswith("1 CPUs")
    assert cluster.call(int, {"CPU": 1, "GPU": 0}) == 0
    living = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    words = [word for child in living for word in child.cmdline()]
    (session,) = {word.partition("=")[2] for word in words if word.startswith("--session_dir=")}
    assert os.stat(session).st_mode & 0o777 == 0o700
    print(*(word for child in living for word in child.cmdline()[:3]))
"""


def test_conveniences_are_left_out_where_ray_lacks_what_they_need(monkeypatch):
    for name in ("worker", "state", "authentication.http_token_authentication"):
        monkeypatch.setitem(sys.modules, f"ray._private.{name}", None)
    monkeypatch.setitem(sys.modules, "ray.job_config", SimpleNamespace(JobConfig=lambda: None))
    monkeypatch.setenv("RAY_AUTH_TOKEN", "mine")
    trials = [object(), object()]

    internals.stop_onlookers()
    internals.wait_for_events(object(), 1)
    internals.forget_ended(trials)

    assert (len(trials), internals.draining_nodes(), internals.without_current_folder()) == (2, set(), {})
    assert internals.token_headers() == {"Authorization": "Bearer mine"}


@pytest.mark.slow
def test_a_private_ray_takes_only_its_cpus_and_works_without_the_processes_that_watch_it(tmp_path):
    command = [sys.executable, "-c", LIST_A_PRIVATE_RAY]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=200).stdout
    assert "raylet" in listed
    assert "monitor.py" not in listed
    assert "dashboard.py" not in listed


def test_rays_internals_are_used_in_one_module():
    private = re.compile(r"ray\._|ray\.[\w.]+\._|tune\.execution|temporary_state|_temp_dir|_client_job")
    users = [file.name for file in (ROOT / "orchestrator").rglob("*.py") if private.search(file.read_text())]
    assert users == ["internals.py"]
