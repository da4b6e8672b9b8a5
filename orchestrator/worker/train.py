"""What a worker does with a job. Training, from the newest whole checkpoint, is here; `evaluate` has the rest."""

import errno
import socket
import threading
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file

from orchestrator.inputs import staging
from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.records import lease
from orchestrator.store.base import StoreError, with_retries
from orchestrator.worker import evaluate
from orchestrator.worker.checkpointer import StoreCheckpointer
from orchestrator.worker.protocol import Job, JobUpdate, TrialJob
from trainables.errors import InputError, JemsweepError
from trainables.methods.base import State
from trainables.training.checkpointer import Checkpointer
from trainables.training.progress import Epoch, Progress
from trainables.training.trainer import Trainer

OUT_OF_MEMORY = (
    "out of GPU memory. Raise accumulate, lower batch_size, sgld.chains or sgld.buffer, "
    "or raise resources.gpus so that fewer trials share a GPU"
)
RUNG_WAIT = 3.0  # seconds for a rung's checkpoint to be stored and judged. If it takes longer, training goes on


def updates(job: Job, inputs: Inputs, device: torch.device) -> Generator[JobUpdate]:
    """Does a job, with an update for each checkpoint that reaches the store. The last is `done`, and has any error."""
    try:
        find_code(job.code)
        inputs = with_retries(partial(staging.on_this_machine, job.records, inputs, job.task.model), job.timeouts.store)
        prepared = inputs.prepared[job.task.model]
        if not isinstance(job, TrialJob):
            yield evaluate.fit_baselines(job, prepared)
        elif job.task.kind == "test":
            yield evaluate.test(job, prepared, device)
        else:
            yield from _train(job, inputs, device)
    except torch.OutOfMemoryError:
        yield JobUpdate(done=True, error=OUT_OF_MEMORY, hopeless=True)
    except JemsweepError as error:
        yield JobUpdate(
            done=True, error=str(error), hopeless=isinstance(error, InputError), fatal=isinstance(error, StoreError)
        )
    except Exception as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        described = f"{type(error).__name__}: {error}{_place_in_own_code(error, job)}"
        yield JobUpdate(done=True, error=described, trace=traceback.format_exc(), fatal=full)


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
    checkpointer: Checkpointer,
    checkpoint: tuple[State, Progress] | None,
) -> Trainer:
    """The job's trainer, at this checkpoint or else at the start. `inputs` must be on this machine."""
    first_weights = inputs.first_weights(job.task.model, job.settings)
    return Trainer(
        job.settings,
        job.own_split(inputs.prepared[job.task.model]).training(job.fraction),
        seed=job.seed,
        objective=job.objective,
        require=job.require,
        device=device,
        checkpointer=checkpointer,
        checkpoint=checkpoint,
        save_every=job.timeouts.checkpoint,
        first_weights=load_file(first_weights) if first_weights else None,
    )


def _train(job: TrialJob, inputs: Inputs, device: torch.device) -> Iterator[JobUpdate]:
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    yield JobUpdate(done=False, host=socket.gethostname(), device=device_name)
    pulse = min(10.0, job.timeouts.worker / 4)  # seconds between two updates, at most
    with StoreCheckpointer(job) as checkpointer, _watching_orders(job) as told_to_stop:
        trainer = trainer_for(job, inputs, device, checkpointer, checkpointer.resume())
        uploads, last_update = checkpointer.write_queue, -pulse
        while not trainer.progress.outcome and not told_to_stop.is_set():
            checkpoint = checkpointer.unannounced()
            if checkpoint or time.monotonic() - last_update > pulse:
                yield JobUpdate(done=False, checkpoint=checkpoint)
                last_update = time.monotonic()
            event = trainer.advance()
            at_rung = isinstance(event, Epoch) and event.number in job.rungs
            if at_rung and uploads.stuck_for < RUNG_WAIT:
                uploads.wait(RUNG_WAIT)
        trainer.save()
        while not uploads.wait(pulse):
            yield JobUpdate(done=False, checkpoint=checkpointer.unannounced())
    yield JobUpdate(done=True, checkpoint=checkpointer.newest)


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
