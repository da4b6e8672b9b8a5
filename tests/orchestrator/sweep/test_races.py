"""Two people at once. One side is held at the point where the other could do harm, and the other acts there."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from orchestrator.export import pull
from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import stage, staged_inputs
from orchestrator.records import lease
from orchestrator.records.lease import AMEND, DELETE, Lease
from orchestrator.records.storage import Records
from orchestrator.remote import __main__ as job
from orchestrator.remote import launch, submit
from orchestrator.store.base import Outage
from orchestrator.store.folder import FolderStore
from orchestrator.sweep import control, run
from orchestrator.worker.protocol import Job
from search_spaces.documents import to_yaml
from tests.orchestrator.sweep.test_recovery import CNN, SWEEP
from tests.samples import picture, tiny_sweep
from tests.waiting import wait_for
from trainables.errors import JemsweepError
from trainables.settings.parsing import to_json

THERE = "--address http://head.invalid:8265"
HOLDER = f"by process {os.getpid()} on"


@pytest.fixture(autouse=True)
def posts(monkeypatch):
    """What was sent to `notify`. There is no MLflow, and no Ray: a driver stops as soon as it has begun."""
    tune = SimpleNamespace(connect=lambda *_: nullcontext(Mock()))
    monkeypatch.setitem(sys.modules, "orchestrator.tune.cluster", tune)
    monkeypatch.setattr("orchestrator.tracking.tracker.Tracker._keep_up", lambda *_: None)
    monkeypatch.setattr("orchestrator.tracking.deleting.delete_runs", lambda *_: 0)
    monkeypatch.setattr("orchestrator.report.page.store_report", lambda *_: None)
    monkeypatch.setattr(run, "Notifier", lambda *_: notifier)
    notifier = Mock()
    return notifier.method_calls


@pytest.fixture
def head(monkeypatch):
    """A cluster whose job runs in this process, after `head.pending()`."""

    class Head:
        address = "http://head.invalid:8265"
        pending = Mock()

        def start(self, name, request, file):
            self.request = json.loads(json.dumps(request))
            return "job"

        def result(self, name, unless):
            self.pending()
            assert not unless()
            return job.answer(self.request)

    monkeypatch.setattr(submit, "Jobs", lambda *_: made)
    return (made := Head())


@pytest.fixture
def ours(sweeps):
    """The place of a sweep for which `ours.yaml` and `theirs.yaml` have different images."""
    for first, name in enumerate(("ours", "theirs")):
        images = np.stack([picture(100 * first + seed, 8) for seed in range(40)])
        np.savez(f"{name}.npz", images=images, labels=np.arange(40) % 2)
        Path(f"{name}.yaml").write_text(to_yaml(sweep_on(name).document))
    return Records(sweeps, "tiny")


@pytest.fixture
def stored(finished, sweeps):
    finished(SWEEP, sweeps)
    return Records(sweeps, "tiny")


def sweep_on(name):
    return tiny_sweep(data={"path": str(Path(f"{name}.npz").absolute())}, ood={}, models={"cnn": CNN})


def contents(records):
    return {key: records.store.read(key) for key in records.store.keys("tiny") if "/leases/" not in key}


def before(monkeypatch, owner, name, action):
    """Lets `action` happen just before the next call of a function."""
    original = getattr(owner, name)

    def interrupted(*arguments, **named):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **named)

    monkeypatch.setattr(owner, name, interrupted)


def test_while_a_job_is_pending_all_others_are_told_who_holds_the_sweep(ours, head, jemsweep, posts):
    def others():
        staged = contents(ours)
        starts = f"submit theirs.yaml {THERE}", "run theirs.yaml", "resume tiny", "finish tiny", "train tiny --as more"
        for line in (*starts, "delete tiny -y", "pull tiny --to best", "sync tiny", "report tiny"):
            assert f"is being submitted {HOLDER}" in jemsweep(line, 1)
        assert jemsweep("logs tiny") == ""
        assert (contents(ours), posts, jemsweep("status tiny --json")["state"]) == (staged, [], "starting")

    head.pending = others
    jemsweep(f"submit ours.yaml {THERE}")
    assert ours.read_sweep().fingerprints == load_inputs(sweep_on("ours")).first.fingerprints
    assert [(one.task, one.released) for one in lease.holders(ours)] == [(lease.DRIVE, True)]


def test_a_job_trains_on_what_it_names_and_drops_what_another_has_uploaded(ours, head, jemsweep):
    head.pending = lambda: stage(ours, load_inputs(sweep_on("theirs")), print)  # as one does who wakes without a lease
    jemsweep(f"submit ours.yaml {THERE}")
    record, expected = ours.read_sweep(), load_inputs(sweep_on("ours")).first
    assert record.fingerprints == staged_inputs(ours, record.staged).first.fingerprints == expected.fingerprints
    assert {Path(key).name for key in ours.store.keys("tiny/data")} == {record.staged, expected.data.pixels.path.name}


def test_a_submit_that_the_cluster_refuses_leaves_nothing(ours, head, jemsweep):
    head.pending = Mock(side_effect=JemsweepError("The cluster is full."))
    assert "is full" in jemsweep(f"submit ours.yaml {THERE}", 1)
    assert not ours.store.root.exists()


@pytest.mark.parametrize("then", [None, "stop", "delete"])
def test_a_job_that_was_left_pending_begins_unless_another_has_come_between(ours, head, jemsweep, monkeypatch, then):
    head.pending = Mock(side_effect=KeyboardInterrupt)
    jemsweep(f"submit ours.yaml {THERE}", 130)
    monkeypatch.setattr(lease.Holder, "alive", property(lambda one: one.task != lease.SUBMIT and not one.released))
    if then == "stop":
        assert "no job that was submitted for it will" in jemsweep("stop tiny", 2)
        with pytest.raises(JemsweepError, match="since this job was submitted"):
            job.answer(head.request)
    elif then == "delete":
        jemsweep("delete tiny -y")
        with pytest.raises(JemsweepError, match="since this job was submitted"):
            job.answer(head.request | {"probe": None})  # as on S3
        assert ours.store.folders() == []
    else:
        assert job.answer(head.request) == "stopped"


def test_a_file_that_is_renamed_during_the_start_is_not_run_under_its_old_name(ours, jemsweep, monkeypatch):
    other = to_yaml(sweep_on("theirs").document | {"name": "other"})
    before(monkeypatch, launch, "starting", lambda: Path("ours.yaml").write_text(other))
    assert "was given the name 'other'" in jemsweep("run ours.yaml", 2)
    assert ours.store.folders() == []


@pytest.mark.parametrize(
    ("line", "status"), [("run ours.yaml", 130), (f"submit ours.yaml {THERE}", 0)], ids=["run", "submit"]
)
def test_stop_reaches_a_sweep_that_has_no_record_yet(ours, head, jemsweep, monkeypatch, line, status):
    def stop():
        stops.append(pool.submit(control.stop, Records(FolderStore(ours.store.root), "tiny")))
        wait_for(lambda: lease.STOP in lease.orders(ours, 1))

    stops = []
    before(monkeypatch, launch, "with_moved_code", stop)
    before(monkeypatch, run, "finalize", lambda: wait_for(lambda: lease.orders(ours, lease.holder(ours).number)))
    with ThreadPoolExecutor(1) as pool:
        jemsweep(line, status)
    assert stops[0].result() == "stopped"


def test_one_who_was_replaced_during_the_start_writes_nothing_and_posts_nothing(stored, jemsweep, monkeypatch, posts):
    whole, other = contents(stored), to_json(replace(lease.Holder.this_process(3, 90), user="ada"))
    before(monkeypatch, run, "gathered", lambda: stored.store.write("tiny/leases/000003.json", other))
    assert "for ada" in jemsweep("run tiny search.trials=3", 1)
    assert (contents(stored), posts) == (whole, [])


@pytest.mark.parametrize("line", ["resume tiny", "run tiny", "finish tiny --winner auto"])
def test_a_sweep_that_is_deleted_during_a_start_does_not_come_back(stored, jemsweep, monkeypatch, line):
    before(monkeypatch, launch, "starting", lambda: control.delete(stored))
    assert "There is no sweep" in jemsweep(line, 2)
    assert stored.store.folders() == []


def test_no_sweep_is_begun_over_the_trials_of_one_whose_record_is_gone(ours, stored, head, jemsweep):
    stored.store.delete("tiny/sweep.json")
    whole = contents(stored)
    for line in ("run theirs.yaml", f"submit theirs.yaml {THERE}"):
        assert "there are trials beside it" in jemsweep(line, 1)
    assert contents(stored) == whole


def test_resume_keeps_a_change_that_another_has_just_made(stored, jemsweep, monkeypatch):
    before(monkeypatch, launch, "starting", lambda: jemsweep("run tiny search.trials=3", 130))
    jemsweep("resume tiny", 130)
    assert [change.keys for change in stored.read_sweep().changes] == [{"search.trials": (2, 3)}]


def test_a_half_deleted_sweep_is_neither_pulled_nor_resumed(stored, jemsweep, monkeypatch):
    def break_off_a_deletion():
        before(monkeypatch, FolderStore, "delete", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            control.delete(stored)

    before(monkeypatch, pull, "_fetch_fitted", break_off_a_deletion)
    for line in ("pull tiny --to best", "resume tiny", "run tiny", "finish tiny", "stop tiny", "sync tiny"):
        assert "its deletion was broken off" in jemsweep(line, 1)
    assert not Path("best").exists()
    jemsweep("delete tiny -y")
    assert stored.store.folders() == []


def test_two_pulls_into_one_folder_do_not_mix_their_files(stored, monkeypatch):
    def second_pull():
        pulls.append(pool.submit(pull.pull_models, stored, Path("best"), trial="cnn-000", fit=False))
        with pytest.raises(TimeoutError):
            pulls[0].result(0.3)

    pulls = []
    before(monkeypatch, pull, "move_in", second_pull)
    with ThreadPoolExecutor(1) as pool:
        first = pull.pull_models(stored, Path("best"), trial="cnn-000", fit=False)[Path("best")]
    assert pulls[0].result()[Path("best")].replaced.sha256 == first.manifest.sha256
    assert not list(Path("best").glob(".*"))


def test_an_amendment_is_waited_for_and_a_deletion_takes_no_orders(stored, jemsweep):
    with Lease(stored, task=DELETE):
        for line in ("stop tiny", "resume tiny", "delete tiny -y"):
            assert f"is being deleted {HOLDER}" in jemsweep(line, 1)
        assert jemsweep("logs tiny --follow").endswith("The sweep is finished.\n")
    with ThreadPoolExecutor(1) as pool, Lease(stored, task=AMEND):
        stopping = pool.submit(control.stop, stored)
        with pytest.raises(TimeoutError):
            stopping.result(0.05)
    assert (stopping.result(), stored.store.keys("tiny/leases")) == ("finished", ["tiny/leases/000001.json"])


def test_a_worker_of_a_deleted_sweep_writes_nothing_into_a_new_one_of_its_name(stored):
    driver = lease.holder(stored)
    late = Job(task=None, records=stored, lease=driver.number, ticket=driver.ticket, timeouts=None, code=None)
    late.write("tiny/late.npz", b"")
    control.delete(stored)
    with pytest.raises(Outage, match="is gone"):
        late.write("tiny/late.npz", b"")
    with Lease(stored), pytest.raises(JemsweepError, match="taken the sweep over"):
        late.write("tiny/late.npz", b"")
    assert contents(stored) == {}


def test_train_copies_nothing_into_a_sweep_that_another_is_starting(stored, jemsweep):
    with Lease(Records(FolderStore(stored.store.root), "more"), task=lease.START):
        assert f"is being started {HOLDER}" in jemsweep("train tiny --as more epochs=3", 1)
    assert stored.store.folders() == ["tiny"]
    jemsweep("train tiny --as more epochs=3", 130)
    assert Records(stored.store, "more").read_trial("cnn-000").epoch == 1
