"""Each fault, with real processes. Afterwards the sweep must be what it would have been without it."""

import shutil
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.orchestrator.tracking.test_notify import webhook  # noqa: F401 (a fixture)
from tests.samples import LONG
from tests.servers import Mlflow, Relay
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def assert_whole(shell, sweep):
    assert sweep["state"] == "finished"
    assert [(trial["state"], trial["epoch"]) for trial in sweep["trials"]] == [("finished", 60)] * 2
    shell.assert_mlflow_mirrors(sweep)
    told = Counter(
        line.split("  ")[0].split(" ", 1)[1] for line in shell("logs tiny").splitlines() if ": epoch " in line
    )
    assert max(told.values()) == 1


def gone(processes):
    return wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in processes), 60)


@pytest.fixture
def relay(s3_server, s3_uri, monkeypatch):
    with (made := Relay(s3_server.port)).listener:
        monkeypatch.setenv("AWS_ENDPOINT_URL", made.url)
        monkeypatch.setenv("JEMSWEEP_STORE", s3_uri)
        yield made


def test_a_killed_driver_a_killed_worker_and_a_hung_one(shell, webhook):  # noqa: F811
    driver = shell.start(LONG)
    shell.wait_until_training(driver)
    shell(LONG, status=1)
    assert f"being run by process {driver.pid}" in shell.err
    shell("delete tiny --yes", status=1)
    children, workers = psutil.Process(driver.pid).children(recursive=True), shell.workers(driver)
    driver.kill()
    driver.wait()
    assert shell("status tiny --json")["state"] == "lost"
    gone(workers)

    driver = shell.start(f"{LONG} timeouts.worker=25 notify={webhook.url}")
    records = Records(open_store(str(shell.folder / "sweeps")), "tiny")
    before = {name: trial.epoch for name, trial in records.read_trials().items()}
    wait_for(lambda: sum(trial.epoch > before.get(name, 0) for name, trial in records.read_trials().items()) == 2, 180)
    killed, hung = shell.workers(driver)
    killed.kill()
    hung.suspend()
    sweep = shell.finish(driver)
    assert shell.err.count("crashed, and starts again") == 2
    assert "silent for longer than timeouts.worker" in shell.err
    assert [post["event"] for post in webhook.posts] == ["stalled", "finished"]
    gone([hung, *children])  # Ray's agents outlive a killed driver by a minute
    assert_whole(shell, sweep)


def test_sigterm_and_stop_save_the_work_and_leave_no_process(shell):
    for line, end in ((LONG, lambda driver: driver.terminate()), ("resume tiny --json", lambda _: shell("stop tiny"))):
        shell.wait_until_training(driver := shell.start(line))
        children = psutil.Process(driver.pid).children(recursive=True)
        end(driver)
        assert shell.finish(driver, 130)["state"] == "stopped"
        gone(children)
    assert_whole(shell, shell("resume tiny --json"))


def test_what_a_frozen_driver_writes_after_it_was_replaced_is_ignored(shell, monkeypatch):
    frozen = shell.start(f"{LONG} timeouts.lease=4")
    shell.wait_until_training(frozen)
    frozen.send_signal(signal.SIGSTOP)
    wait_for(lambda: shell("status tiny --json")["state"] == "lost")
    sweep = shell(LONG)
    store = open_store(str(shell.folder / "sweeps"))
    before = {key: store.read(key) for key in store.keys("tiny")}
    frozen.send_signal(signal.SIGCONT)
    shell.finish(frozen, 1)
    assert "Another driver has taken the sweep" in shell.err
    assert {key: store.read(key) for key in store.keys("tiny")} == before
    assert_whole(shell, sweep)


@pytest.mark.parametrize("state", ["down", "frozen"])
def test_training_goes_on_through_an_outage_of_s3(shell, relay, s3_uri, state):
    driver = shell.start(LONG)
    shell.wait_until_training(driver)
    relay.state, began = state, time.time()
    time.sleep(20)
    relay.state, ended = "up", time.time()
    assert_whole(shell, shell.finish(driver))
    trials = Records(open_store(s3_uri), "tiny").read_trials().values()
    assert sum(began + 1 < epoch.time < ended for trial in trials for epoch in trial.epochs) > 10
    assert {trial.attempts for trial in trials} == {1}


def test_a_long_outage_stops_the_sweep_cleanly(shell, relay):
    driver = shell.start(f"{LONG} timeouts.store=6")
    shell.wait_until_training(driver)
    children, relay.state = psutil.Process(driver.pid).children(recursive=True), "down"
    shell.finish(driver, 1)
    assert "jemsweep resume tiny" in shell.err.splitlines()[-1]
    gone(children)
    relay.state = "up"
    assert_whole(shell, shell("resume tiny --json"))


def test_mlflow_is_down_at_the_start_and_at_the_end(shell, tmp_path_factory, monkeypatch):
    server = Mlflow(tmp_path_factory.mktemp("mlflow"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    try:
        driver = shell.start(LONG.replace("epochs=60", "epochs=10000"))
        shell.wait_for_line(driver, "Cannot write to MLflow, but training goes on")
        server.start()
        wait_for(lambda: all(trial["mlflow_run_id"] for trial in shell("status tiny --json")["trials"]))
        server.kill()
        shell.wait_for_line(driver, "Cannot write to MLflow")
        shell.start("finish tiny")
        assert shell.finish(driver)["state"] == "finished"
        assert "jemsweep sync tiny" in shell.err
        server.start()
        assert shell("sync tiny --json")["runs"] == 2
        shell.assert_mlflow_mirrors(shell("status tiny --json"), "KILLED")
    finally:
        server.kill()


def test_a_full_disk_gives_a_clear_error_and_a_readable_record(shell, monkeypatch):
    (disk := shell.folder / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        monkeypatch.setenv("JEMSWEEP_STORE", str(disk))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shell.folder}/mlflow.db")
        driver = shell.start(LONG)
        shell.wait_until_training(driver)
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).total))
        shell.finish(driver, 1)
        assert "No space left on device" in shell.err.splitlines()[-1]
        assert shell("status tiny --json")["state"] in ("failed", "lost")
        (disk / "ballast").unlink()
        assert_whole(shell, shell("resume tiny --json"))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
