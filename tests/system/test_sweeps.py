"""Whole sweeps, with real Ray, MLflow and S3."""

import json
import os
import signal
import subprocess
import sys
from unittest.mock import ANY
from urllib.request import urlopen

import psutil
import pytest
import torch

from tests.samples import LONG
from tests.waiting import free_port, wait_for

pytestmark = pytest.mark.xdist_group("ray")


def swept_and_pulled(shell, store, monkeypatch):
    monkeypatch.setenv("JEMSWEEP_STORE", store.address())
    sweep = shell("run tiny.yaml models.jem.warmup=0 --json")
    assert (sweep["state"], [trial["state"] for trial in sweep["trials"]]) == ("finished", ["finished"] * 4)
    assert all(line.startswith(("Running tiny", "cnn-00", "jem-00")) for line in shell.err.splitlines()), shell.err
    assert len(shell.err.splitlines()) <= 8  # the start, each model's first epoch, each trial's end, a sign of life
    assert shell("logs tiny").count(": epoch ") == 8
    assert shell("status tiny --json") == sweep
    shell.assert_mlflow_mirrors(sweep)

    shell("pull tiny --model jem --to best")
    recorded = next(trial["metrics"] for trial in sweep["trials"] if trial["id"] == sweep["best"]["jem"])
    expected = {name: value for name, value in recorded.items() if name.startswith("test/")}
    assert shell("evaluate best --json")["metrics"] == pytest.approx(expected, abs=1e-6)

    assert b"which model can be trusted" in store.read("tiny/report/report.html")
    return sweep


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_from_one_file_to_a_pulled_model(shell, store, monkeypatch):
    swept_and_pulled(shell, store, monkeypatch)


@pytest.mark.slow
def test_a_finished_sweep_runs_again_to_the_same_and_has_its_pages_in_mlflow(shell, store, monkeypatch):
    sweep = swept_and_pulled(shell, store, monkeypatch)
    assert shell("run tiny.yaml models.jem.warmup=0 --json") == sweep | {"seconds": ANY}
    assert "epoch" not in shell.err
    shell("run tiny.yaml seed=1", status=2)
    assert "seed: was 0, is now 1" in shell.err

    server = shell.start(f"ui --port {(port := free_port())}")

    assert "starting" in server.stdout.readline()
    assert server.stdout.readline().startswith(f"tiny: http://127.0.0.1:{port}/#/experiments/1/runs?")
    assert b"MLflow" in urlopen(f"http://127.0.0.1:{port}").read()
    children = psutil.Process(server.pid).children(recursive=True)
    server.send_signal(signal.SIGINT)
    shell.finish(server, 130)
    assert not psutil.wait_procs(children, timeout=30)[1]


@pytest.mark.slow
def test_on_s3_ctrl_c_then_the_same_command_resumes(shell, s3_uri, monkeypatch):
    monkeypatch.setenv("JEMSWEEP_STORE", s3_uri)
    driver = shell.start(LONG)
    shell.wait_until_training(driver)
    children = psutil.Process(driver.pid).children(recursive=True)
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does; the group is this driver's own
    stopped = shell.finish(driver, 130)
    assert stopped["state"] == "stopped"
    begun = next(trial for trial in stopped["trials"] if trial["epoch"])
    assert begun["state"] == "stopped"
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children), 30)

    sweep = shell(LONG)
    assert [(trial["state"], trial["epoch"]) for trial in sweep["trials"]] == [("finished", 60)] * 2
    assert shell("logs tiny").count(f"{begun['id']}: epoch 1 ") == 1
    shell.assert_mlflow_mirrors(sweep)
    shell("pull tiny --to best")
    assert (shell.folder / "best/jem/model.safetensors").exists()


OWN_NETWORK = """
from torch import nn

def body(shape):
    print("building my network")
    return nn.Sequential(nn.Conv2d(shape[0], 8, 3), nn.ReLU())
"""


@pytest.mark.slow
def test_a_folder_with_the_users_own_trainables_and_a_long_tmpdir(shell, monkeypatch):
    scratch = shell.folder / "scratch/users/someone/project/job_1234567"
    scratch.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    (shell.folder / "orchestrator").mkdir()
    for name in ("trainables.py", "orchestrator/__init__.py"):
        (shell.folder / name).write_text("raise SystemExit('the wrong module was imported')")
    (shell.folder / "mine.py").write_text(OWN_NETWORK)

    sweep = shell("run tiny.yaml models.jem=null models.cnn.network=mine:body search.trials=1 --json")
    assert [trial["state"] for trial in sweep["trials"]] == ["finished"]
    assert "cnn-000: building my network" in shell("logs tiny --trial cnn-000")
    assert list(scratch.glob("ray/session_*/logs"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_more_gpus_than_the_machine_has_are_refused(shell):
    shell("run tiny.yaml resources.gpus=0.5", status=2)
    assert "this machine has 0" in shell.err
    assert not (shell.folder / "sweeps").exists()


def test_the_product_switches_off_calls_home_before_ray_starts(shell):
    """The tests' own switches are taken away, and Ray is stopped at the door."""
    spy = """
import json, os, pathlib, sys

def at_the_door(*args, **kwargs):
    config = pathlib.Path.home() / "ray_bootstrap_config.yaml"
    print(json.dumps({"at import": at_import, "config": config.read_text(), "address": args[0]}), flush=True)
    os._exit(0)

class Finder:
    def find_spec(self, name, *_):
        if name == "ray":
            at_import.update(os.environ)
        if name == "orchestrator.tune.adapters":
            sys.modules["ray"].init = at_the_door

at_import = {}
sys.meta_path.insert(0, Finder())
from orchestrator.cli import main
main()
"""
    switches = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }
    bare = {name: value for name, value in os.environ.items() if name not in switches}
    bare |= {"HOME": str(shell.folder), "TMPDIR": str(shell.folder)}
    seen = json.loads(
        subprocess.check_output([sys.executable, "-c", spy, "run", "tiny.yaml"], cwd=shell.folder, env=bare)
    )
    assert {name: seen["at import"].get(name) for name in switches} == switches
    assert (seen["address"], seen["config"]) == ("local", "provider: {type: local}\n")


@pytest.mark.slow
def test_estimate_and_doctor_write_no_sweep(shell):
    found = shell("estimate tiny.yaml models.cnn=null search.trials=7 --json")
    jem = found["models"]["jem"]
    assert (jem["fits"], jem["trials"]) == (True, 7)
    assert found["peak_storage_bytes"] > 7 * jem["trial"]["storage_bytes"][0] > 7 * 100_000
    checks = shell("doctor --json")["checks"]
    assert {check["check"] for check in checks if check["ok"]} == {"store", "MLflow", "Ray", "versions", "GPUs"}
    assert shell("list --json") == []
