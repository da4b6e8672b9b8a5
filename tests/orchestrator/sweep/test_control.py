"""Ending a sweep or a trial early, and trying failed trials again."""

from dataclasses import replace

import pytest

from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import stage
from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.sweep import control
from tests.samples import tiny_document, tiny_sweep
from tests.waiting import wait_for
from trainables.errors import InputError
from trainables.training.trainer import Trainer

CNN = tiny_document()["models"]["cnn"] | {"epoch_steps": 4}
ENDLESS = {"cnn": CNN | {"epochs": 100_000}}


def after_an_epoch(action):
    def meddle(driver, job, update):
        if job.task.kind == "train" and driver.trials[job.task.trial].epochs:
            action(driver, job)
        return update

    return meddle


@pytest.mark.slow
def test_when_time_runs_out_the_best_so_far_is_tested(drive, sweeps):
    search = {"trials": 5, "repeats": 2, "max_time": "3s"}
    seen = drive(tiny_sweep(models=ENDLESS, search=search), sweeps)
    (trial,) = seen["trials"]
    assert (seen["state"], trial["state"], "test/auroc" in trial["metrics"]) == ("finished", "stopped", True)
    assert drive(tiny_sweep(models=ENDLESS, search=search), sweeps)["trials"] == seen["trials"]
    longer = search | {"max_time": lease.seconds_run(Records(sweeps, "tiny")) + 2}
    assert len(drive(tiny_sweep(models=ENDLESS, search=longer), sweeps)["trials"]) == 2


def test_a_stopped_sweep_is_finished_with_what_it_has(drive, sweeps):
    sweep = tiny_sweep(models=ENDLESS)
    stopped = drive(sweep, sweeps, after_an_epoch(lambda driver, job: driver.lease.order(lease.STOP)))
    finished = drive(sweep, sweeps, finish=True)
    assert (finished["state"], finished["best"]) == ("finished", {"cnn": "cnn-000"})
    assert finished["trials"][0]["epoch"] == stopped["trials"][0]["epoch"]


@pytest.mark.slow
def test_a_command_tells_how_its_own_run_ended_when_another_takes_over_at_once(
    finished, sweeps, jemsweep, monkeypatch, new_mlflow
):
    finished(tiny_sweep(models={"cnn": CNN}, ood={}, search={"trials": 1}), sweeps)
    new_mlflow(sweeps.root)
    monkeypatch.setattr("orchestrator.report.page.store_report", lambda *_: None)
    records, release = Records(sweeps, "tiny"), lease.Lease.__exit__

    def taken_over(self, *error):
        release(self, *error)
        records.write_sweep(replace(records.read_sweep(), state="running"))

    monkeypatch.setattr(lease.Lease, "__exit__", taken_over)
    assert jemsweep("resume tiny --json")["state"] == "finished"
    assert records.read_sweep().state == "running"


def test_a_trial_that_is_stopped_by_hand_stays_stopped_and_the_sweep_goes_on(drive, sweeps, jemsweep):
    def halt(driver, job):
        driver.state.stored()
        control.halt(job.records, job.task.trial)
        wait_for(lambda: lease.HALT + job.task.trial in driver.lease.orders)

    seen = drive(tiny_sweep(models=ENDLESS), sweeps, after_an_epoch(halt))
    assert (seen["state"], [trial["reason"] for trial in seen["trials"]]) == ("finished", ["stopped by hand"] * 2)
    assert "had ended already" in jemsweep("stop tiny --trial cnn-001")
    assert "Did you mean" in jemsweep("stop tiny --trial cnn-1", 2)
    assert {line.split()[1] for line in jemsweep("logs tiny --trial cnn-001").splitlines()} == {"cnn-001:"}


def test_trials_that_fail_alike_end_the_sweep_and_can_be_tried_again(drive, sweeps, monkeypatch, jemsweep):
    sweep = tiny_sweep(models={"cnn": CNN}, search={"trials": 5})
    with monkeypatch.context() as broken:
        broken.setattr(Trainer, "stretch", lambda *_: 1 / 0)
        seen = drive(sweep, sweeps)
    assert (seen["state"], seen["reason"], len(seen["trials"])) == ("failed", "ZeroDivisionError: division by zero", 3)
    assert "Traceback" in jemsweep("logs tiny")
    assert drive(sweep, sweeps)["state"] == "failed"
    assert [trial["state"] for trial in drive(sweep, sweeps, retry_failed=True)["trials"]] == ["finished"] * 5


def test_staged_images_without_a_sweep_can_be_deleted_but_other_files_cannot(sweeps):
    records = Records(sweeps, "tiny")
    stage(records, load_inputs(tiny_sweep()), print)
    sweeps.write("tiny/data/labels.csv", b"the user's own")
    before = sweeps.keys("tiny")
    with pytest.raises(InputError, match="no sweep"):
        control.delete(records)
    assert sweeps.keys("tiny") == before
    sweeps.delete("tiny/data/labels.csv")
    assert control.delete(records) == 0
    assert not sweeps.keys("tiny")


def test_a_sweep_whose_record_and_lease_are_cut_off_can_be_deleted(sweeps, jemsweep):
    for key in ("sweep.json", "leases/000001.json", "trials/cnn-000/trial.json", "trials/.DS_Store"):
        sweeps.write(f"tiny/{key}", b'{"form')
    deleted = jemsweep("delete tiny --yes --json")
    assert (deleted["deleted"], sweeps.folders()) == (True, [])
