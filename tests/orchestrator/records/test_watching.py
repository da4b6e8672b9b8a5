"""Whatever watches a sweep outlasts an outage, and a driver that is lost leaves a line."""

import threading
import time
from dataclasses import replace

import pytest

from jemsweep import open_sweep
from orchestrator.records.lease import Holder
from orchestrator.records.storage import Records
from orchestrator.store.base import Outage
from orchestrator.store.folder import FolderStore
from tests.samples import tiny_sweep
from trainables.settings.parsing import to_json

WATCHERS = {
    "logs": lambda jemsweep: jemsweep("logs tiny --follow").endswith("at last\n"),
    "status": lambda jemsweep: jemsweep("status tiny --watch --json")["state"] == "finished",
    "stop": lambda jemsweep: jemsweep("stop tiny --json")["state"] == "finished",
    "wait": lambda _: open_sweep("tiny").wait().state == "finished",
}


@pytest.fixture
def records(finished, sweeps):
    """Of a sweep that a second driver runs, on another machine."""
    finished(tiny_sweep(), sweeps)
    made = Records(sweeps, "tiny")
    made.write_sweep(replace(made.read_sweep(), state="running"))
    beat(made)
    sweeps.write("tiny/logs/000002-000000.log", b"now training\n")
    return made


def beat(records, number=2, ago=0, **changes):
    driver = replace(Holder.this_process(number, 90), host="head", heartbeat=time.time() - ago, **changes)
    records.store.write(f"tiny/leases/{number:06}.json", to_json(driver))


@pytest.mark.parametrize("watch", WATCHERS.values(), ids=WATCHERS)
def test_an_outage_that_is_longer_than_the_lease_is_outlasted(watch, records, jemsweep, monkeypatch):
    """The story moves on whenever the watcher sleeps."""
    root, sleep = records.store.root, time.sleep

    def story():
        beat(records, ago=200)
        root.rename("unmounted")
        yield
        root.with_name("unmounted").rename(root)
        yield  # with the driver's last heartbeat long past
        beat(records)
        yield
        records.store.write("tiny/logs/000002-000001.log", b"at last\n")
        records.write_sweep(replace(records.read_sweep(), state="finished"))
        beat(records, released=True)
        yield

    told, me = story(), threading.current_thread()
    monkeypatch.setattr(
        time, "sleep", lambda seconds: next(told) if threading.current_thread() is me else sleep(seconds)
    )
    assert watch(jemsweep)
    assert list(told) == []


def test_waiting_in_python_keeps_its_timeout_in_an_outage(records, monkeypatch):
    def refuse(*_):
        raise Outage("It is away.")

    sweep = open_sweep("tiny")
    monkeypatch.setattr(FolderStore, "read", refuse)
    with pytest.raises(TimeoutError, match="its store was away"):
        sweep.wait(0)


def test_a_lost_driver_leaves_a_line_that_stays_in_its_place(records, jemsweep):
    assert "lost" not in jemsweep("logs tiny")
    beat(records, ago=100)
    *_, before, last = jemsweep("logs tiny --follow").splitlines()
    assert (before, "on head, was lost" in last, "jemsweep resume tiny" in last) == ("now training", True, True)

    beat(records, number=3)
    records.store.write("tiny/logs/000003-000000.log", b"resumed\n")
    *_, loss, last = jemsweep("logs tiny").splitlines()
    assert ("was lost" in loss, "resume" in loss, last) == (True, False, "resumed")
