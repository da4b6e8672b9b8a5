import json
import shutil
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from orchestrator.cli import main
from orchestrator.driver.log import SweepLog
from orchestrator.inputs.backbones import store_backbones
from orchestrator.inputs.tables import store_table
from orchestrator.records import lease
from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.search.summary import status
from orchestrator.store import open_store
from orchestrator.sweep.begin import Start, begin
from orchestrator.sweep.create import record_for
from orchestrator.sweep.finalize import finalize
from orchestrator.sweep.gather import gathered
from orchestrator.worker import train


class KeptLines:
    """A listener that keeps what is said."""

    def __init__(self):
        self.lines = []
        self.say = self.lines.append

    def step(self, *_):
        pass

    show = step


@pytest.fixture(autouse=True)
def quick_orders(monkeypatch):
    monkeypatch.setattr(lease, "POLL", 0.05)


def drive_sweep(sweep, store, meddle=lambda driver, job, update: update, inputs=None, report=False, **start):
    """Runs a sweep through the real driver and workers, one job at a time, with neither Ray nor MLflow.

    `meddle(driver, job, update)` returns the update that the driver gets. Workers wait for each epoch's upload, so
    that the driver hears of every epoch. The report takes seconds, so it is made only when asked for.
    """
    records, listener = Records(store, sweep.name), KeptLines()
    inputs, log = gathered(records, sweep, inputs), SweepLog(listener)
    record = record_for(records, sweep, inputs, start.get("origin"), log.say)
    with pytest.MonkeyPatch.context() as patch:
        if not report:
            patch.setattr("orchestrator.report.page.store_report", lambda *_: None)
        with Lease(records, sweep.file.timeouts.lease) as held:
            store_table(records, inputs.first)
            store_backbones(records, {} if inputs.staged else inputs.weights)
            driver = begin(records, record, held, log, Start(**start))
            while job := driver.guarded(driver.next_job):
                driver.started(job)
                if job.task.kind == "train":
                    job = replace(job, rungs=frozenset(range(100)))
                with closing(train.updates(job, inputs, torch.device("cpu"))) as updates:
                    while driver.guarded(driver.on_update, job, meddle(driver, job, next(updates))):
                        driver.guarded(driver.tick)
            finalize(driver)
    return status(records) | {"said": listener.lines}


@pytest.fixture(scope="session")
def drive(isolated):
    """`drive_sweep`, for tests and for fixtures of any scope."""
    return drive_sweep


@pytest.fixture(scope="session")
def finished(drive, tmp_path_factory):
    """Like `drive` into a folder store that lacks the sweep, but each sweep is run only once, and then copied."""
    made = {}

    def finished(sweep, store, report=False):
        key = json.dumps([sweep.document, report], default=str)
        if key not in made:
            first = open_store(str(tmp_path_factory.mktemp("finished")))
            made[key] = first, drive(sweep, first, report=report)["said"]
        first, said = made[key]
        shutil.copytree(first.root / sweep.name, store.root / sweep.name)
        return status(Records(store, sweep.name)) | {"said": list(said)}

    return finished


@pytest.fixture
def jemsweep(monkeypatch, capsys, tmp_path):
    """The command, in this process. It returns the JSON or the output; or on failure, the errors."""
    monkeypatch.chdir(tmp_path)

    def jemsweep(line, status=0):
        monkeypatch.setattr(sys, "argv", ["jemsweep", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return jemsweep


@pytest.fixture
def sweeps(jemsweep):
    """The store that the `jemsweep` fixture uses unless it is told another."""
    return open_store("sweeps")
