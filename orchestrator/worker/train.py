"""What a worker does with a job. Training, from the newest whole checkpoint, is here; `evaluate` has the rest."""

import errno
import socket
import threading
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file

from orchestrator.inputs import staging
from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.records import lease
from orchestrator.store.base import StoreError, with_retries
from orchestrator.worker import evaluate, notice
from orchestrator.worker.checkpointer import StoreCheckpointer
from orchestrator.worker.device import UnusableGpu, claim_device
from orchestrator.worker.meter import Meter, ran_out_of_memory, shortage
from orchestrator.worker.protocol import Allocation, Job, JobUpdate, TrialJob
from trainables.errors import InputError, JemsweepError
from trainables.methods.base import State
from trainables.methods.team import Team
from trainables.settings import Loop
from trainables.training.base import BaseTrainer
from trainables.training.checkpointer import Checkpointer
from trainables.training.distributed import Meeting, joined
from trainables.training.progress import Epoch, Progress
from trainables.training.trainers import trainer_of

OUT_OF_MEMORY = (
    "out of {} memory, and accumulate can rise no further. "
    "Lower data.size, batch_size, sgld.chains or sgld.buffer, or spread the trial with resources.gpus"
)
LOOP_OUT_OF_MEMORY = "out of {} memory. Lower data.size, or the size of the batches in your loop"
RUNG_WAIT = 3.0  # seconds for a rung's checkpoint to be stored and judged. If it takes longer, training goes on
ALONE = Allocation()


def work(job: Job, inputs: Inputs, allocation: Allocation) -> Generator[JobUpdate]:
    """Takes the allocation's device, and does the job on it."""
    try:
        device = claim_device(allocation.cpus, allocation.gpus)
    except Exception as error:
        if not (isinstance(error, UnusableGpu) or ran_out_of_memory(error)):
            raise  # an earlier job's fault has broken CUDA for this process, which Ray now replaces
        yield _failure(error, job, allocation)
    else:
        yield from updates(job, inputs, device, allocation)


def updates(job: Job, inputs: Inputs, device: torch.device, allocation: Allocation = ALONE) -> Generator[JobUpdate]:
    """Does a job, with an update for each checkpoint that reaches the store. The last is `done`, and has any error."""
    meter = None
    try:
        find_code(job.code)
        inputs = with_retries(partial(staging.on_this_machine, job.records, inputs, job.task.model), job.timeouts.store)
        prepared = inputs.prepared[job.task.model]
        if not isinstance(job, TrialJob):
            yield evaluate.fit_baselines(job, prepared)
        elif job.task.kind == "test":
            yield from evaluate.testing(job, inputs, device)
        elif allocation.rank:
            yield _follow(job, inputs, device, allocation)
        else:
            with Meter(job.usage, device, allocation.gpus, allocation.workers) as meter:
                yield from _train(job, inputs, device, allocation, meter)
        return
    except Exception as error:
        failure = replace(_failure(error, job, allocation), usage=meter.usage() if meter else None)
    yield failure  # only now, when the error no longer keeps the job's tensors alive


def _failure(error: Exception, job: Job, allocation: Allocation) -> JobUpdate:
    if ran_out_of_memory(error):
        is_loop = isinstance(job, TrialJob) and isinstance(job.settings, Loop)
        advice = (LOOP_OUT_OF_MEMORY if is_loop else OUT_OF_MEMORY).format(
            "GPU" if allocation.gpus else "the machine's"
        )
        # Validation has fitted where a test now fails, so that may have met a passing neighbour.
        hopeless = job.task.kind == "train"
        return JobUpdate(
            done=True, error=advice, shortage=shortage(allocation.gpus, allocation.workers), hopeless=hopeless
        )
    if isinstance(error, JemsweepError):
        fatal = isinstance(error, StoreError | UnusableGpu)
        return JobUpdate(done=True, error=str(error), hopeless=isinstance(error, InputError), fatal=fatal)
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    described = f"{type(error).__name__}: {error}{_place_in_own_code(error, job)}"
    return JobUpdate(done=True, error=described, trace="".join(traceback.format_exception(error)), fatal=full)


def _place_in_own_code(error: Exception, job: Job) -> str:
    """The last line of the user's method or network that the error passed through, if any."""
    references = job.settings.references if isinstance(job, TrialJob) else []
    packages = {reference.partition(":")[0].partition(".")[0] for reference in references}
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] in packages:
            return f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return ""


def trainer_for(
    job: TrialJob,
    inputs: Inputs,
    device: torch.device,
    checkpointer: Checkpointer | None,
    checkpoint: tuple[State, Progress] | None,
    team: Team | None = None,
) -> BaseTrainer:
    """The job's trainer, at this checkpoint or else at the start. `inputs` must be on this machine."""
    first_weights = inputs.first_weights(job.task.model, job.settings)
    return trainer_of(job.settings)(
        job.settings,
        job.training_data(inputs.prepared[job.task.model]),
        seed=job.seed,
        objective=job.objective,
        require=job.require,
        device=device,
        checkpointer=checkpointer,
        checkpoint=checkpoint,
        save_every=job.timeouts.checkpoint,
        first_weights=load_file(first_weights) if first_weights else None,
        keep_features=job.keep_features,
        sample_backbone=inputs.sample_backbone(job.task.model, job.settings),
        team=team,
    )


def _train(
    job: TrialJob, inputs: Inputs, device: torch.device, allocation: Allocation, meter: Meter
) -> Iterator[JobUpdate]:
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    yield JobUpdate(done=False, host=socket.gethostname(), device=device_name)
    with StoreCheckpointer(job) as checkpointer, _watching_orders(job) as told_to_stop:
        with (
            _team(job, device, allocation) as team,
            closing(trainer_for(job, inputs, device, checkpointer, checkpointer.resume(), team)) as trainer,
        ):
            meter.training_begins(trainer)
            yield JobUpdate(done=False, checkpoint=checkpointer.unannounced(), usage=meter.usage())
            uploads, last_update = checkpointer.write_queue, time.monotonic()
            while trainer.goes_on(lambda: told_to_stop.is_set() or notice.ENDING.is_set()):
                checkpoint = checkpointer.unannounced()
                if checkpoint or time.monotonic() - last_update > job.pulse:
                    yield JobUpdate(done=False, checkpoint=checkpoint, usage=meter.usage() if checkpoint else None)
                    last_update = time.monotonic()
                event = trainer.advance()
                meter.after_steps(trainer)
                at_rung = isinstance(event, Epoch) and event.number in job.rungs
                if at_rung and uploads.stuck_for < RUNG_WAIT:
                    uploads.wait(RUNG_WAIT)
            trainer.save()
        while not uploads.wait(job.pulse):
            yield JobUpdate(done=False, checkpoint=checkpointer.unannounced(), usage=meter.usage())
    yield JobUpdate(done=True, checkpoint=checkpointer.newest, usage=meter.usage())


def _follow(job: TrialJob, inputs: Inputs, device: torch.device, allocation: Allocation) -> JobUpdate:
    """A further worker's part. It has its checkpoint, and the word to stop, from the first."""
    with _team(job, device, allocation) as team:
        for _ in trainer_for(job, inputs, device, None, None, team).run():
            pass
    return JobUpdate(done=True)


def _team(job: Job, device: torch.device, allocation: Allocation) -> AbstractContextManager[Team]:
    if allocation.workers == 1:
        return nullcontext(Team())
    # The driver ends a trial that is silent for `timeouts.worker`, and says so. The workers wait for longer than that.
    meeting = Meeting(*allocation.first_at, allocation.workers, timeout=2 * job.timeouts.worker)
    return joined(meeting, allocation.rank, device, allocation.listener)


@contextmanager
def _watching_orders(job: Job) -> Iterator[threading.Event]:
    """An event that is set once the job is to stop. A thread looks, so that a hung store does not hold training up."""
    ending = {lease.STOP, lease.FINISH, lease.REPLACED, lease.HALT + job.task.trial}
    told, over = threading.Event(), threading.Event()

    def watch() -> None:
        while not over.is_set():
            with suppress(StoreError):
                if ending & lease.orders(job.records, job.lease):
                    told.set()
            over.wait(lease.POLL)

    threading.Thread(target=watch, name="orders", daemon=True).start()
    try:
        yield told
    finally:
        over.set()
