"""Bugs to plant, which the checks must catch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

Patch = Callable[[Any, str, Any], None]  # as `setattr`


def resume_from_the_start(patch: Patch) -> None:
    from orchestrator.worker.checkpointer import StoreCheckpointer

    patch(StoreCheckpointer, "resume", lambda self: None)


def forget_the_optimizer(patch: Patch) -> None:
    from trainables.training import checkpointer

    join = checkpointer.join_state

    def without_moments(weights: Any, training: Any) -> Any:
        return join(weights, {name: tensor * 0 if "exp_avg" in name else tensor for name, tensor in training.items()})

    patch(checkpointer, "join_state", without_moments)


def cut_a_checkpoint_off(patch: Patch) -> None:
    from orchestrator.records import checkpoints

    write = checkpoints.Checkpoints.write

    def then_cut_off(self: Any, name: str, folder: Path, *rest: Any) -> Any:
        manifest = write(self, name, folder, *rest)
        self.records.store.write(self.key(name, checkpoints.TRAINING), b"cut off")
        return manifest

    patch(checkpoints.Checkpoints, "write", then_cut_off)


def train_ended_trials_again(patch: Patch) -> None:
    from orchestrator.sweep import begin

    patch(begin, "_queued_again", lambda trial, start: replace(trial, state="pending"))


def forget_the_runs(patch: Patch) -> None:
    from orchestrator.tracking import runs

    patch(runs, "runs_of", lambda *_: [])


def keep_the_lease(patch: Patch) -> None:
    from orchestrator.records import lease

    patch(lease, "to_json", lambda holder, write=lease.to_json: write(replace(holder, released=False)))


def never_shrink(patch: Patch) -> None:
    from orchestrator.records.checkpoints import Checkpoints

    patch(Checkpoints, "shrink", lambda self, best: None)


def succeed_when_refused(patch: Patch) -> None:
    from orchestrator.remote import launch
    from orchestrator.search.summary import status

    patch(launch, "resume", lambda records, *_: status(records))


def cry_when_refused(patch: Patch) -> None:
    from orchestrator.remote import launch
    from orchestrator.tracking.notify import Notifier

    resume = launch.resume

    def posting(records: Any, *rest: Any) -> Any:
        try:
            return resume(records, *rest)
        except Exception as error:
            Notifier(None, records.name, print).failed(error)
            raise

    patch(launch, "resume", posting)


def crash_when_refused(patch: Patch) -> None:
    from orchestrator.records import lease

    patch(lease, "JemsweepError", RuntimeError)


def stop_no_one(patch: Patch) -> None:
    from orchestrator.sweep import control

    patch(control, "stop", lambda *_: "stopped")


def take_any_data(patch: Patch) -> None:
    from orchestrator.inputs import loading
    from orchestrator.sweep import run

    patch(loading, "stored_table", lambda *_: None)
    patch(run, "record_for", lambda records, sweep, *_: replace(records.read_sweep(), document=sweep.document))


def sync_nothing(patch: Patch) -> None:
    from orchestrator.tracking import sync

    patch(sync, "sync_sweep", lambda records, **_: len(records.read_trials()))


def pull_half_the_weights(patch: Patch) -> None:
    from orchestrator.export import pull

    move_in = pull.move_in

    def cut_off(staged: Path, *rest: Any) -> None:
        (staged / pull.WEIGHTS).write_bytes(b"cut off")
        move_in(staged, *rest)

    patch(pull, "move_in", cut_off)


def delete_no_runs(patch: Patch) -> None:
    from orchestrator.tracking import deleting

    patch(deleting, "delete_runs", lambda *_: 0)


IN_WORKERS = (resume_from_the_start, forget_the_optimizer, cut_a_checkpoint_off)
IN_DRIVERS = (train_ended_trials_again, forget_the_runs, keep_the_lease, never_shrink)
IN_RACES = (
    *(succeed_when_refused, cry_when_refused, crash_when_refused, stop_no_one),
    *(take_any_data, sync_nothing, pull_half_the_weights, delete_no_runs),
)
BUGS = {bug.__name__: bug for bug in (*IN_WORKERS, *IN_DRIVERS, *IN_RACES)}


def plant(names: Sequence[str]) -> None:
    """In this process, and in the workers that it starts."""
    from orchestrator.tune import cluster

    planted = [BUGS[name] for name in names]
    in_workers = [bug for bug in planted if bug in IN_WORKERS]

    class BuggyWorker(cluster.PreemptibleWorker):
        def setup(self, config: dict[str, Any], **parameters: Any) -> None:
            for bug in in_workers:
                bug(setattr)
            super().setup(config, **parameters)

    if in_workers:
        cluster.PreemptibleWorker = BuggyWorker
    for bug in set(planted) - set(in_workers):
        bug(setattr)
