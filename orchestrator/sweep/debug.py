"""Runs one trial in this process, so that a debugger works. It starts no Ray, and only reads the store."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.driver.jobs import trial_job
from orchestrator.inputs.features import with_features
from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.inputs.staging import on_this_machine, reachable_inputs
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.lease import begun_sweep
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, WeightsFile, check_known
from orchestrator.search.headline import key_metrics
from orchestrator.search.scheduler import WorkItem
from orchestrator.sweep.code_changes import code_of
from orchestrator.sweep.gather import gathered
from orchestrator.worker.train import trainer_for
from trainables.methods.base import State
from trainables.training.base import default_device
from trainables.training.checkpointer import TemporaryCheckpointer
from trainables.training.progress import Epoch, Progress


class ScratchCheckpointer(TemporaryCheckpointer):
    """Keeps new checkpoints in a temporary folder, and reads the earlier ones from the store."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        super().__init__()
        self.checkpoints = checkpoints
        self._earlier: dict[int, WeightsFile] = {}  # the stored checkpoints that a rescue may go back to

    def resume(self) -> tuple[State, Progress] | None:
        """The newest stored checkpoint that is whole, and has some training before it."""
        for name in self.checkpoints.names():
            with suppress(DamagedCheckpoint):
                state, manifest = self.checkpoints.load(name)
                if not manifest.progress.outcome:
                    self._earlier = manifest.kept
                    return state, manifest.progress
        return None

    def load(self, number: int) -> tuple[State, Progress] | None:
        if number in self._earlier:
            with suppress(DamagedCheckpoint):
                state, manifest = self.checkpoints.load(self._earlier[number].checkpoint)
                return state, manifest.progress
        return super().load(number)


def debug_trial(
    records: Records, trial_id: str, say: Callable[[str], None], epochs: int | None = None, from_start: bool = False
) -> dict[str, Any]:
    """Returns what `debug --json` prints. An error in the training is raised as it is, with its traceback."""
    record = begun_sweep(records)
    check_known(trial_id, records.store.folders(records.key("trials")))
    trial = records.read_trial(trial_id)
    job = trial_job(records, record, trial, WorkItem.of("train", trial), lease=0)
    # A CUDA graph or a compiled step would pass over every breakpoint.
    job = job if "fast" in job.settings.ignored() else replace(job, settings=job.settings.changed({"fast": False}))
    inputs, device = _inputs(records, record, trial, say), default_device()

    checkpointer = ScratchCheckpointer(Checkpoints(records, trial.id))
    checkpoint = None if from_start else checkpointer.resume()
    first_step = checkpoint[1].step if checkpoint else 0
    where = f"its checkpoint at step {first_step:,}" if checkpoint else "the start"
    say(f"Running {trial.id} on {device.type} from {where}. Nothing is stored.")

    trainer, run, started = trainer_for(job, inputs, device, checkpointer, checkpoint), list[Epoch](), time.monotonic()
    for event in trainer.run(interrupted=lambda: len(run) == epochs):
        if isinstance(event, Epoch):
            run.append(event)
            shown = "".join(f"  {name} {event.metrics[name]:.3f}" for name in key_metrics(event.metrics))
            say(f"{trial.id}: epoch {event.number}{shown}")
        else:
            say(f"{trial.id}: {event}")
    state, reason = trainer.progress.outcome or "stopped", trainer.progress.reason
    say(f"{trial.id}: {state} after {time.monotonic() - started:.0f} s{f': {reason}' if reason else ''}.")
    return {
        "trial": trial.id,
        "state": state,
        "reason": reason,
        "from_step": first_step,
        "epochs": [{"epoch": one.number, "undone": one.undone, "metrics": one.metrics} for one in run],
    }


def _inputs(records: Records, record: SweepRecord, trial: Trial, say: Callable[[str], None]) -> Inputs:
    sweep = record.sweep
    if sweep.references:  # where a colleague has the code, it lies in another folder
        find_code(sweep.file.code)
        find_code(str(Path.cwd()))
        code = code_of(sweep, record)
        if edited := code.changed_since(record.code_of(trial)):
            say(f"Warning: your code has changed since the trial ran, and runs as it is now: {code.listed(edited)}.")
    inputs = gathered(records, sweep, reachable_inputs(records, sweep))
    if inputs.first.fingerprints["data"] != record.fingerprints["data"]:
        say("Warning: the data has changed since the sweep began, so the trial will not run as it did.")
    return on_this_machine(records, with_features(sweep, inputs, say), trial.model)
