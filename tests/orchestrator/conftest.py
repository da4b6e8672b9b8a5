import pytest
import torch

from orchestrator import work
from orchestrator.driver import Driver
from orchestrator.inputs import load_inputs, record_for
from orchestrator.lease import Lease
from orchestrator.records import Records
from orchestrator.summary import status


class Bystander:
    """An audience that keeps what is said, and a tracker that tracks nothing."""

    def __init__(self):
        self.lines = []
        self.say = self.lines.append

    def run_ids(self):
        return {}

    def step(self, *_):
        pass

    show = publish = close = step


@pytest.fixture
def drive():
    """Runs a sweep through the real driver and workers, one job at a time and without Ray.

    `meddle(driver, job, report)` returns the report that the driver gets.
    """

    def drive(sweep, store, meddle=lambda driver, job, report: report):
        records, bystander = Records(store, sweep.name), Bystander()
        prepared, data = load_inputs(sweep)
        record = record_for(sweep, prepared, data, records.find_sweep())
        with Lease(records) as lease:
            driver = Driver(records, record, lease, bystander, bystander)
            driver.begin()
            while job := driver.next_job():
                driver.started(job)
                for report in work.reports(job, data[job.task.model], torch.device("cpu")):
                    if not driver.guarded(driver.reported, job, meddle(driver, job, report)):
                        break
            driver.end()
        return status(records) | {"said": bystander.lines}

    return drive
