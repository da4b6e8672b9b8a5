"""The oldest Ray that jemsweep allows. `make test-slow` fetches it, and these tests put it first on the path."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.orchestrator.tune.test_internals import LIST_A_PRIVATE_RAY
from tests.waiting import free_port

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OLDEST = re.search(r'"ray\[.*>=([\d.]+),', (ROOT / "pyproject.toml").read_text())[1]
SWEEP = "tiny.yaml search.trials=1"
WEIGHTS = {}  # of the sweep on the installed Ray, once it has run


@pytest.fixture
def on_oldest():
    """The variables with which a process imports it."""
    folder = ROOT / ".venv" / f"ray-{OLDEST}"
    if not folder.is_dir():
        pytest.skip(f"needs Ray {OLDEST}, which `make test-slow` fetches")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


@pytest.fixture
def head(on_oldest, tmp_path_factory, monkeypatch):
    """The ports of a cluster of one node, which wants a token."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "for-this-test")
    home, port, dashboard = tmp_path_factory.mktemp("head"), free_port(), free_port()
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    own = {"HOME": str(home), "PATH": path, "PIP_NO_INDEX": "1", "PYTHONUNBUFFERED": "1"}
    options = f"--head --block --num-cpus=1 --object-store-memory={2**27} --port={port} --dashboard-port={dashboard}"
    options += " --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0"  # any that are free
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", *options.split()]
    with (
        TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,  # or it becomes the machine's usual Ray
        psutil.Popen(
            [*command, f"--temp-dir={short}"], env=os.environ | on_oldest | own, stdout=subprocess.PIPE, text=True
        ) as node,
    ):
        try:
            assert any("Ray runtime started" in line for line in node.stdout)
            yield port, dashboard
        finally:
            for process in (*node.children(recursive=True), node):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def weights(store):
    trials = Records(open_store(str(store)), "tiny").read_trials()
    return {name: (trial.state, trial.weights.sha256) for name, trial in trials.items()}


@pytest.fixture
def expected(shell, new_mlflow):
    for store in ("installed", "sweeps"):
        new_mlflow(shell.folder / store)
    if not WEIGHTS:
        shell(f"run {SWEEP} --store installed")
        WEIGHTS.update(weights(shell.folder / "installed"))
    assert [state for state, _ in WEIGHTS.values()] == ["finished"] * 2
    return WEIGHTS


def test_a_sweep_gives_the_same_weights(shell, on_oldest, expected, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", on_oldest["PYTHONPATH"])
    driver = shell.start(f"run {SWEEP}")
    shell.wait_for_line(driver, "Running tiny on")
    (raylet,) = [one for one in psutil.Process(driver.pid).children() if one.name() == "raylet"]
    assert f"ray-{OLDEST}" in raylet.exe()
    assert raylet.environ()["RAY_AUTH_MODE"] == "token"
    shell.finish(driver)
    assert weights(shell.folder / "sweeps") == expected


def test_a_program_that_has_imported_it_first_can_start_a_private_one(on_oldest, tmp_path):
    command = [sys.executable, "-c", f"import ray\n{LIST_A_PRIVATE_RAY}"]
    listed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | on_oldest, text=True, timeout=200)
    assert "raylet" in listed
    assert "monitor.py" not in listed


def test_a_sweep_is_submitted_to_it_from_a_newer_ray(shell, expected, head):
    shell(f"submit {SWEEP} --address http://127.0.0.1:{head[1]}")
    assert shell("logs tiny --follow").endswith("The sweep is finished.\n")
    assert weights(shell.folder / "sweeps") == expected


def test_a_newer_ray_that_would_join_it_is_told_what_to_install(shell, head, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{head[0]}")
    shell(f"run {SWEEP}", status=2)
    assert f"`pip install ray=={OLDEST}.0`" in shell.err
