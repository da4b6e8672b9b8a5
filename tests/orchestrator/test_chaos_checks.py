"""The checks of `benchmarks/chaos.py` pass a sound sweep that was disturbed, and catch each planted bug."""

import pytest

from benchmarks.faults import checks
from benchmarks.faults.bugs import BUGS, IN_DRIVERS, IN_WORKERS
from benchmarks.faults.undisturbed import same_weights
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.lease import STOP
from orchestrator.records.storage import Records
from orchestrator.tracking.location import Location
from orchestrator.tracking.sync import sync_sweep
from orchestrator.worker.protocol import JobUpdate
from tests.samples import tiny_document, tiny_sweep

pytestmark = pytest.mark.slow

CAUGHT_AS = {
    None: set(),
    "resume_from_the_start": {"lost epochs"},
    "forget_the_optimizer": {"other weights"},
    "cut_a_checkpoint_off": {"damaged checkpoint"},
    "train_ended_trials_again": {"ended twice"},
    "forget_the_runs": {"MLflow runs"},
    "keep_the_lease": {"lease left"},
    "never_shrink": {"stray object"},
}


@pytest.mark.parametrize("bug", [None, *(bug.__name__ for bug in (*IN_WORKERS, *IN_DRIVERS))])
def test_each_planted_bug_is_caught_as_what_it_is(drive, sweeps, monkeypatch, bug):
    # The last trial meets the bug. It must win, since only a winner keeps all its checkpoints.
    cnn = tiny_document()["models"]["cnn"] | {"epochs": 4, "try": [{"lr": lr} for lr in (0.001, 0.0012, 0.01)]}
    sweep = tiny_sweep(models={"cnn": cnn}, search={"trials": 3, "objective": "val/loss"})
    records = Records(sweeps, sweep.name)
    history, tracked = checks.History(records), bug in (None, "forget_the_runs")

    def watch(driver, job, update):
        driver.state.stored()
        history.look()
        return update

    def break_off(driver, job, update):
        if job.task.number == 2 and driver.trials[job.task.trial].epochs:
            driver.lease.order(STOP)
            update = JobUpdate(done=True, error="its worker died")
        return watch(driver, job, update)

    assert drive(sweep, sweeps, break_off)["state"] == "stopped"
    if tracked:
        sync_sweep(records)
    if bug:
        BUGS[bug](monkeypatch.setattr)
    drive(sweep, sweeps, watch)
    found = [*history.violations, *checks.endings(records), *checks.checkpoints(records), *same_weights(records)]
    found += checks.leftovers(records)
    if tracked:
        sync_sweep(records)
        found += checks.mlflow_runs(records, Location.of(sweeps).uri)
    assert {violation.partition(":")[0] for violation in found} == CAUGHT_AS[bug], found


def test_a_former_winner_keeps_its_checkpoints_and_must(drive, sweeps):
    cnn = tiny_document()["models"]["cnn"] | {"epochs": 4}
    records = Records(sweeps, "tiny")
    for number, rates in enumerate([[0.001], [0.001, 0.01]]):
        model = cnn | {"try": [{"lr": lr} for lr in rates]}
        drive(tiny_sweep(models={"cnn": model}, search={"trials": len(rates), "objective": "val/loss"}), sweeps)
        assert records.read_sweep().winners == {"cnn": f"cnn-00{number}"}
    assert [*checks.checkpoints(records), *checks.leftovers(records)] == []

    Checkpoints(records, "cnn-000").shrink(records.read_trials()["cnn-000"].weights)
    assert {violation.partition(":")[0] for violation in checks.checkpoints(records)} == {"damaged checkpoint"}
