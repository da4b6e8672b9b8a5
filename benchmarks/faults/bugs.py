"""Bugs to plant, which the checks must catch. As a program, it is `jemsweep` with the bugs of its first argument."""

import sys
from collections.abc import Callable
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


IN_WORKERS = (resume_from_the_start, forget_the_optimizer, cut_a_checkpoint_off)
IN_DRIVERS = (train_ended_trials_again, forget_the_runs, keep_the_lease, never_shrink)
BUGS = {bug.__name__: bug for bug in (*IN_WORKERS, *IN_DRIVERS)}


def main() -> None:
    from orchestrator import cli
    from orchestrator.tune import cluster

    planted = [BUGS[name] for name in sys.argv.pop(1).split(",")]
    in_workers = [bug for bug in planted if bug in IN_WORKERS]

    class BuggyWorker(cluster.PreemptibleWorker):
        def setup(self, config: dict[str, Any], **parameters: Any) -> None:
            for bug in in_workers:
                bug(setattr)
            super().setup(config, **parameters)

    cluster.PreemptibleWorker = BuggyWorker
    for bug in set(planted) - set(in_workers):
        bug(setattr)
    cli.main()


if __name__ == "__main__":
    main()
