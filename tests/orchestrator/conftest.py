import json
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from orchestrator.cli import main
from orchestrator.driver.log import SweepLog
from orchestrator.driver.state import DriverState
from orchestrator.inputs.loading import load_inputs
from orchestrator.records import lease
from orchestrator.records.lease import Lease
from orchestrator.records.sweep import Records
from orchestrator.search.summary import status
from orchestrator.sweep.create import record_for
from orchestrator.sweep.finalize import end
from orchestrator.sweep.run import Start, begin
from orchestrator.tracking.tracker import Tracker
from orchestrator.worker import train


class KeptLines:
    """An audience that keeps what is said."""

    def __init__(self):
        self.lines = []
        self.say = self.lines.append

    def step(self, *_):
        pass

    show = step


@pytest.fixture
def drive(monkeypatch):
    """Runs a sweep through the real driver and workers, one job at a time, with neither Ray nor MLflow.

    `meddle(driver, job, report)` returns the report that the driver gets. Workers wait for each epoch's upload, so
    that every epoch is reported. The report takes seconds, so it is made only when asked for.
    """
    monkeypatch.setattr(lease, "POLL", 0.05)

    def drive(sweep, store, meddle=lambda driver, job, report: report, inputs=None, report=False, **start):
        records, bystander = Records(store, sweep.name), KeptLines()
        inputs = inputs or load_inputs(sweep)
        record = record_for(records, sweep, inputs)
        with Lease(records, sweep.file.timeouts.lease) as held, monkeypatch.context() as patch:
            if not report:
                patch.setattr("orchestrator.report.page.store_report", lambda *_: None)
            tracker = Tracker(None, records, record, bystander.say, held)
            driver = begin(DriverState(records, record, held, tracker, SweepLog(bystander)), Start(**start))
            while job := driver.guarded(driver.next_job):
                driver.started(job)
                if job.task.kind == "train":
                    job = replace(job, rungs=frozenset(range(100)))
                with closing(train.reports(job, inputs, torch.device("cpu"))) as reports:
                    while driver.guarded(driver.reported, job, meddle(driver, job, next(reports))):
                        driver.guarded(driver.tick)
            end(driver)
        return status(records) | {"said": bystander.lines}

    return drive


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
