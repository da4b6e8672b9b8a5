"""What a worker does with a job: train a trial on from its newest whole checkpoint, or test a winner."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from orchestrator import lease
from orchestrator.checkpoints import TRAINING, Checkpoints, Damaged
from orchestrator.jobs import Job, ModelData, Report
from orchestrator.records import Weights
from orchestrator.store.base import StoreError
from trainables.card import WEIGHTS
from trainables.errors import InputError, JemsweepError
from trainables.methods.base import State
from trainables.model import Model
from trainables.progress import Epoch, Progress
from trainables.shelf import packable
from trainables.trainer import Trainer

log = logging.getLogger(__name__)

POLL = 1.0  # seconds between two looks at the lease


def reports(job: Job, data: ModelData, device: torch.device) -> Iterator[Report]:
    """One for each epoch and each restart. The last is `done`, and an error is a report too."""
    try:
        yield from _train(job, data, device) if job.task.kind == "train" else [_test(job, data, device)]
    except torch.OutOfMemoryError:
        advice = (
            "Lower batch_size, sgld.chains or sgld.buffer, or raise resources.gpus so that fewer trials share a card"
        )
        yield Report(done=True, error=f"out of GPU memory. {advice}", hopeless=True)
    except JemsweepError as error:
        yield Report(done=True, error=str(error), hopeless=isinstance(error, InputError))
    except Exception as error:
        log.debug("%s failed", job.trial, exc_info=True)
        yield Report(done=True, error=f"{type(error).__name__}: {error}")


def _train(job: Job, data: ModelData, device: torch.device) -> Iterator[Report]:
    shelf, stop = StoredShelf(job), StopRequest(job)
    trainer = Trainer(
        job.settings,
        data.training,
        seed=job.seed,
        objective=job.objective,
        device=device,
        shelf=shelf,
        checkpoint=shelf.resume(),
    )
    if trainer.progress.work and not trainer.progress.outcome:
        yield Report(done=False, checkpoint=shelf.newest)  # its last worker may have died before reporting this
    for event in trainer.run(stop):
        if isinstance(event, Epoch) and (samples := trainer.method.samples()) is not None:
            job.records.store.write(job.records.samples_key(job.trial, len(trainer.progress.epochs)), _grid(samples))
        if not trainer.progress.outcome:
            yield Report(done=False, checkpoint=shelf.newest)
    yield Report(done=True, checkpoint=shelf.newest)


def _test(job: Job, data: ModelData, device: torch.device) -> Report:
    assert job.weights
    with TemporaryDirectory() as folder:
        checkpoints = Checkpoints(job.records, job.trial)
        weights = checkpoints.fetch(job.weights.checkpoint, WEIGHTS, job.weights.sha256, Path(folder))
        model = Model.from_weights(weights, job.settings, data.training.classes, data.test.images.shape, device)
    return Report(done=True, test_metrics=model.evaluate(data.test, "test").metrics)


class StoredShelf:
    """The trainer's checkpoints, in the store."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.checkpoints = Checkpoints(job.records, job.trial)
        self.kept: dict[int, Weights] = {}

    @property
    def newest(self) -> str | None:
        return self.kept[max(self.kept)].checkpoint if self.kept else None

    def resume(self) -> tuple[State, Progress] | None:
        for name in self.checkpoints.names():
            if checkpoint := self._read(name):
                self.kept = self.checkpoints.manifest(name).kept
                return checkpoint
        return None

    def load(self, number: int) -> tuple[State, Progress] | None:
        return self._read(self.kept[number].checkpoint)

    def save(self, state: State, progress: Progress) -> None:
        job = self.job
        if (holder := lease.holder(job.records)) and holder.number > job.lease:
            raise JemsweepError("another driver has taken the sweep over")
        weights = {key.removeprefix("model."): tensor for key, tensor in state.items() if key.startswith("model.")}
        training = {key: tensor for key, tensor in state.items() if not key.startswith("model.")}
        with TemporaryDirectory() as folder:
            save_file(packable(weights), Path(folder, WEIGHTS))
            save_file(packable(training), Path(folder, TRAINING))
            name = f"{job.lease}-{job.attempt}-{progress.work}"
            self.kept = self.checkpoints.write(name, Path(folder), progress, self.kept).kept

    def _read(self, name: str) -> tuple[State, Progress] | None:
        try:
            manifest = self.checkpoints.manifest(name)
            with TemporaryDirectory() as folder:
                weights, training = (
                    load_file(self.checkpoints.fetch(name, file, manifest.hashes[file], Path(folder)))
                    for file in (WEIGHTS, TRAINING)
                )
        except Damaged as error:
            log.warning("%s Going further back.", error)
            return None
        return {f"model.{key}": tensor for key, tensor in weights.items()} | training, manifest.progress


class StopRequest:
    """Whether the driver has asked its workers to stop. Cheap enough to ask every few steps."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.asked = False
        self.looked = -math.inf

    def __call__(self) -> bool:
        if not self.asked and time.monotonic() - self.looked >= POLL:
            with suppress(StoreError):
                holder = lease.holder(self.job.records)
                self.asked = bool(holder and (holder.stop or holder.released or holder.number > self.job.lease))
            self.looked = time.monotonic()
        return self.asked


def _grid(samples: torch.Tensor) -> bytes:
    """A square of samples as a PNG, enlarged so that small ones can be seen."""
    side = math.isqrt(len(samples))
    pixels = (samples[: side**2].nan_to_num().clamp(-1, 1) + 1).mul(127.5).round().byte().cpu()
    framed = torch.nn.functional.pad(pixels, (0, 1, 0, 1), value=255)
    _, channels, height, width = framed.shape
    grid = framed.reshape(side, side, channels, height, width).permute(0, 3, 1, 4, 2)
    image = Image.fromarray(grid.reshape(side * height, side * width, channels).squeeze(2).numpy())
    scale, file = max(1, 512 // image.width), BytesIO()
    image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST).save(file, "PNG")
    return file.getvalue()
