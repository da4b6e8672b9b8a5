"""Times a few real steps of one model, and measures the memory and storage that it takes."""

import math
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from trainables.data.dataset import PixelFile, Split, TrainingData
from trainables.evaluation.evaluate import evaluate
from trainables.evaluation.validation import measuring_seconds
from trainables.methods.base import BUFFER, State
from trainables.methods.jem.method import JemMethod
from trainables.methods.team import Team
from trainables.networks.backbones.encoder import Encoder
from trainables.settings import Loop, Training
from trainables.training.base import BaseTrainer
from trainables.training.checkpointer import TemporaryCheckpointer, split_state
from trainables.training.loop.trainer import LoopTrainer
from trainables.training.progress import Progress
from trainables.training.trainer import Trainer

SECONDS = 1.0  # of steps, and at least two of them
VALIDATED = 128  # images
LOOP_IMAGES = 128  # on which a user's loop is first timed


@dataclass(frozen=True)
class Timing:
    """What one model costs in time, memory and storage."""

    setup: float  # seconds
    epoch: float  # seconds, with validation and a checkpoint
    steps: int  # in an epoch
    prediction: float  # seconds for one image
    memory: int  # bytes: the GPU's, or on a CPU the whole process's
    gpu_memory: int | None  # bytes that the GPU has
    features: float  # seconds for one image's features, if a frozen backbone has yet to compute them
    weights: int  # bytes
    checkpoint: int  # bytes
    measures: float = 0.0  # seconds for the optional measures in a test


def timed(
    settings: Training,
    data: TrainingData,
    device: torch.device,
    first_weights: State | None = None,
    workers: int = 1,
    *,
    steering: Sequence[str] = (),
    test_images: int = 0,
    sample_backbone: Path | None = None,
) -> Timing:
    """In a fresh process, since the memory is its peak. Raises `torch.OutOfMemoryError` if the model does not fit.

    Of several workers it times the first one's share, without their exchanges.
    """
    all_images, per_image = sum(map(len, (data.val.images, *data.val.ood.values(), *data.val.shifted.values()))), 0.0
    steps_per_epoch = settings.steps(data.epoch_images)
    if first_weights and settings.network.head_only:
        scratch = TemporaryDirectory(prefix="jemsweep-")  # which is removed when this function ends
        data, per_image = _few_encoded(settings, data, first_weights, device, Path(scratch.name))

    few, on_gpu = Split(data.val.images.some(VALIDATED)), device.type == "cuda"
    if isinstance(settings, Loop):
        trained = _timed_loop(settings, data, device)
    else:
        began = time.perf_counter()
        team = Team(size=workers)
        trainer = Trainer(
            settings, data, device=device, first_weights=first_weights, sample_backbone=sample_backbone, team=team
        )
        trained = _timed_method(trainer, steps_per_epoch, few, began)

    subject, state = trained.trainer.subject(), trained.trainer.state()
    validate = partial(evaluate, subject.settings, subject.net, data.classes, few, "val")
    prediction = _seconds(validate, device) / len(few.images)
    measuring, measuring_in_test = measuring_seconds(subject, steering, test_images)
    saving = _seconds(partial(TemporaryCheckpointer().save, state, Progress()), device)
    weights, training = (sum(tensor.nbytes for tensor in part.values()) for part in split_state(state))
    others_buffers = (workers - 1) * state[BUFFER].nbytes if BUFFER in state else 0
    process_memory = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    trained.trainer.close()
    return Timing(
        setup=trained.setup,
        epoch=trained.epoch + prediction * all_images + measuring + saving,
        steps=trained.steps,
        prediction=prediction,
        memory=torch.cuda.max_memory_reserved() if on_gpu else process_memory,
        features=per_image,
        gpu_memory=torch.cuda.get_device_properties(device).total_memory if on_gpu else None,
        measures=measuring_in_test,
        weights=weights,
        checkpoint=weights + training + others_buffers,
    )


class _Trained(NamedTuple):
    """A trainer that has taken some steps, and what they say of an epoch."""

    trainer: BaseTrainer
    setup: float  # seconds
    epoch: float  # seconds, without validation
    steps: int


def _timed_method(trainer: Trainer, steps_per_epoch: int, few: Split, began: float) -> _Trained:
    method, seconds = trainer.method, partial(_seconds, device=trainer.device)
    if isinstance(method, JemMethod) and method.curriculum:
        method.curriculum.skip_to_mean(method.settings.epochs * steps_per_epoch * method.settings.chains)
    step = partial(method.step, *trainer.feed.any_batch(method), 0.0)
    seconds(step)
    if trainer.device.type == "cuda":
        # cuDNN tries its kernels on each new shape. That takes time and memory once, and not in every epoch.
        seconds(partial(evaluate, trainer.settings, method.model, trainer.data.classes, few, "val"))
        seconds(lambda: method.settle(islice(trainer.training_images(), 1)))
        torch.cuda.reset_peak_memory_stats()
    setup = time.perf_counter() - began

    steps: list[float] = []
    while len(steps) < 2 or sum(steps) < SECONDS:
        steps.append(seconds(step))
    settling = seconds(lambda: method.settle(trainer.training_images()))
    return _Trained(trainer, setup, fmean(steps) * steps_per_epoch + settling, steps_per_epoch)


def _timed_loop(settings: Loop, data: TrainingData, device: torch.device) -> _Trained:
    """Only the loop knows what its epoch is. So it runs one on ever more images, until that takes a while."""
    count, before = LOOP_IMAGES, None
    while True:
        share = min(1.0, count / len(data.train))
        unlabelled = data.unlabelled and data.unlabelled.some(math.ceil(share * len(data.unlabelled)))
        part = replace(data, train=data.train.some(count), unlabelled=unlabelled)
        count, began = 2 * count, time.monotonic()
        trainer = LoopTrainer(settings.changed({"guard.enabled": False}), part, device=device)
        try:
            steps = trainer.rehearse()
        except Exception:  # the user's code may raise anything, if it is given fewer images than fill its batch
            trainer.close()
            if share == 1:
                raise
            continue
        assert trainer.call.began
        setup, seconds = trainer.call.began - began, time.monotonic() - trainer.call.began
        if before is not None and (share == 1 or seconds > SECONDS):  # the first run has warmed it up
            growth = 1 if steps == before > 1 else 1 / share  # some loops take as many steps whatever the data
            return _Trained(trainer, setup, seconds * growth, round(steps * growth))
        before = steps
        trainer.close()


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _few_encoded(
    settings: Training, data: TrainingData, weights: State, device: torch.device, folder: Path
) -> tuple[TrainingData, float]:
    """Data on which a head can be timed without encoding every image, and the seconds that encoding one takes."""
    encoder, data = Encoder(settings.network, weights, device), replace(data, unlabelled=None)
    if isinstance(data.train.pixels, PixelFile) and encoder.file_for(data.train.pixels).exists():
        return replace(data, val=Split(data.val.images)), 0.0

    few = data.train.some(max(settings.batch_size, VALIDATED))
    pixels = PixelFile(folder / "few.pixels", (len(few), *few.shape))
    few.take(slice(None)).tofile(pixels.path)
    few = replace(few, pixels=pixels, rows=np.arange(len(few)))
    encoder.features(few.some(2))  # builds the backbone
    started = time.perf_counter()
    encoder.for_head(pixels)
    return replace(data, train=few, val=Split(few)), (time.perf_counter() - started) / len(few)
