"""Trains each trial of a sweep again, with no Ray, store or fault, and compares the weights bit for bit."""

import multiprocessing
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file

from orchestrator.driver.jobs import trial_job
from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.storage import Records
from orchestrator.search.scheduler import WorkItem
from orchestrator.sweep.gather import gathered
from orchestrator.worker.protocol import TrialJob
from orchestrator.worker.train import trainer_for
from trainables.inference.manifest import WEIGHTS
from trainables.methods.base import State
from trainables.training.checkpointer import TemporaryCheckpointer, split_state
from trainables.training.distributed import Meeting, joined, use_interface_of

CPU = torch.device("cpu")
LOOPBACK = "127.0.0.1"


def same_weights(records: Records) -> Iterator[str]:
    """Compares each trial's best weights, and the metrics of every epoch, so that later steps count too."""
    record = records.read_sweep()
    inputs = gathered(records, record.sweep)
    for trial in records.read_trials().values():
        job = trial_job(records, record, trial, WorkItem.of("train", trial), lease=0)
        workers = record.sweep.models[trial.model].resources.processes
        metrics, weights = _trained(job, inputs, trial.work, workers)
        if [epoch.metrics for epoch in trial.epochs] != metrics:
            yield f"other weights: the epochs of {trial.id} have other metrics than without faults"
        if trial.best and trial.weights:
            with TemporaryDirectory() as folder:
                key, file = Checkpoints(records, trial.id).key(trial.weights.checkpoint, WEIGHTS), Path(folder, WEIGHTS)
                stored = load_file(file) if records.store.download(key, file) else {}
                if not _equal(stored, weights.get(trial.best.checkpoint, {})):
                    yield f"other weights: the best of {trial.id} differ from those without faults"


def _trained(job: TrialJob, inputs: Inputs, work: int, workers: int) -> tuple[list[dict], dict[int, State]]:
    if workers == 1:
        return _train(job, inputs, work)
    listener = socket.create_server((LOOPBACK, 0))
    meeting = Meeting(LOOPBACK, listener.getsockname()[1], workers, timeout=300)
    for rank in range(1, workers):
        multiprocessing.get_context("spawn").Process(target=_train, args=(job, inputs, work, meeting, rank)).start()
    return _train(job, inputs, work, meeting, 0, listener)


def _train(
    job: TrialJob,
    inputs: Inputs,
    work: int,
    meeting: Meeting | None = None,
    rank: int = 0,
    listener: socket.socket | None = None,
) -> tuple[list[dict], dict[int, State]]:
    """Each epoch's metrics, and its weights by `Progress.work`, over that many steps."""
    torch.set_num_threads(1)
    find_code(job.code)
    use_interface_of(LOOPBACK)
    with ExitStack() as held:
        team = held.enter_context(joined(meeting, rank, CPU, listener)) if meeting else None
        checkpointer, weights = TemporaryCheckpointer(), {}
        trainer = trainer_for(job, inputs, CPU, checkpointer, None, team=team)
        for _ in trainer.run(interrupted=lambda: trainer.progress.work >= work):
            saved = checkpointer.load(trainer.progress.work)
            if saved:
                weights[trainer.progress.work] = split_state(saved[0])[0]
    return [epoch.metrics for epoch in trainer.progress.epochs], weights


def _equal(one: State, other: State) -> bool:
    return bool(one) and one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
