"""Times a few real steps of one model, and measures the memory and storage that it takes."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from trainables.data.dataset import PixelFile, Split, TrainingData
from trainables.evaluation.evaluate import evaluate
from trainables.methods.base import State
from trainables.networks.backbones.architecture import Architecture, Backbone
from trainables.networks.backbones.encoder import Encoder
from trainables.settings import Training
from trainables.training.checkpointer import split_state
from trainables.training.first_weights import fetched_weights
from trainables.training.trainer import Trainer

SECONDS = 1.0  # of steps, and at least two of them
VALIDATED = 128  # images


@dataclass(frozen=True)
class Timing:
    """What one model costs in time, memory and storage."""

    setup: float  # seconds
    epoch: float  # seconds, with validation and a checkpoint
    steps: int  # in an epoch
    memory: int  # bytes: the GPU's, or on a CPU the whole process's
    gpu_memory: int | None  # bytes that the GPU has
    features: float  # seconds for one image's features, if a frozen backbone has yet to compute them
    weights: int  # bytes
    checkpoint: int  # bytes


def timed(settings: Training, data: TrainingData, device: torch.device, first_weights: State | None = None) -> Timing:
    """In a fresh process, since the memory is its peak. Raises `torch.OutOfMemoryError` if the model does not fit."""

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    steps_per_epoch, per_image = settings.steps(len(data.train)), 0.0
    all_images = sum(map(len, (data.val.images, *data.val.ood.values(), *data.val.shifted.values())))
    if settings.network.head_only:
        first_weights = first_weights or fetched_weights(settings, data)
        scratch = TemporaryDirectory(prefix="jemsweep-")  # which is removed when this function ends
        data, per_image = _few_encoded(settings, data, first_weights, device, Path(scratch.name))

    began = time.perf_counter()
    trainer = Trainer(settings, data, device=device, first_weights=first_weights)
    method, batch = trainer.method, trainer.any_batch(trainer.method.orders)
    seconds(lambda: method.step(*batch, 0.0))
    setup = time.perf_counter() - began
    steps: list[float] = []
    while len(steps) < 2 or sum(steps) < SECONDS:
        steps.append(seconds(lambda: method.step(*batch, 0.0)))

    few = Split(data.val.images.some(VALIDATED))
    validation = seconds(lambda: evaluate(trainer.settings, method.model, data.classes, few, "val"))
    validation *= all_images / len(few.images)
    validation += seconds(lambda: method.settle(trainer.training_images()))
    saving = seconds(lambda: trainer.checkpointer.save(method.state(), replace(trainer.progress, work=1)))
    weights, training = (sum(tensor.nbytes for tensor in part.values()) for part in split_state(method.state()))
    on_gpu = device.type == "cuda"
    process_memory = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(
        setup=setup,
        epoch=sum(steps) / len(steps) * steps_per_epoch + validation + saving,
        steps=steps_per_epoch,
        memory=torch.cuda.max_memory_reserved() if on_gpu else process_memory,
        features=per_image,
        gpu_memory=torch.cuda.get_device_properties(device).total_memory if on_gpu else None,
        weights=weights,
        checkpoint=weights + training,
    )


def _few_encoded(
    settings: Training, data: TrainingData, weights: State, device: torch.device, folder: Path
) -> tuple[TrainingData, float]:
    """Data on which a head can be timed without encoding every image, and the seconds that encoding one takes."""
    encoder = Encoder(Backbone.of(settings.network, Architecture.among(weights)), weights, device)
    if isinstance(data.train.pixels, PixelFile) and encoder.file_for(data.train.pixels).exists():
        return replace(data, val=Split(data.val.images)), 0.0

    few = data.train.some(max(settings.batch_size, VALIDATED))
    pixels = PixelFile(folder / "few.pixels", (len(few), *few.shape))
    few.take(slice(None)).tofile(pixels.path)
    few = replace(few, pixels=pixels, rows=np.arange(len(few)))
    encoder.features(few.some(2))  # builds the backbone
    started = time.perf_counter()
    encoder.last_of_all(pixels)
    return replace(data, train=few, val=Split(few)), (time.perf_counter() - started) / len(few)
