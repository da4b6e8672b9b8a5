"""Times a few real steps of one model, and measures the memory and storage that it takes."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch

from trainables.data.dataset import PixelFile, Split, TrainingData
from trainables.evaluation.evaluate import evaluate
from trainables.evaluation.validation import measuring_seconds
from trainables.methods.base import BUFFER, State
from trainables.methods.team import Team
from trainables.networks.backbones.encoder import Encoder
from trainables.settings import Training
from trainables.training.checkpointer import split_state
from trainables.training.trainer import Trainer

SECONDS = 1.0  # of steps, and at least two of them
VALIDATED = 128  # images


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
    on_gpu = device.type == "cuda"

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - started

    steps_per_epoch, per_image = settings.steps(data.epoch_images), 0.0
    all_images = sum(map(len, (data.val.images, *data.val.ood.values(), *data.val.shifted.values())))
    if first_weights and settings.network.head_only:
        scratch = TemporaryDirectory(prefix="jemsweep-")  # which is removed when this function ends
        data, per_image = _few_encoded(settings, data, first_weights, device, Path(scratch.name))

    began = time.perf_counter()
    trainer = Trainer(settings, data, device=device, first_weights=first_weights, team=Team(size=workers))
    method, few = trainer.method, Split(data.val.images.some(VALIDATED))
    step = partial(method.step, *trainer.feed.any_batch(method), 0.0)
    validate = partial(evaluate, trainer.settings, method.model, data.classes, few, "val")
    seconds(step)
    if on_gpu:
        # cuDNN tries its kernels on each new shape. That takes time and memory once, and not in every epoch.
        seconds(validate)
        seconds(lambda: method.settle(islice(trainer.training_images(), 1)))
        torch.cuda.reset_peak_memory_stats()
    setup = time.perf_counter() - began

    steps: list[float] = []
    while len(steps) < 2 or sum(steps) < SECONDS:
        steps.append(seconds(step))
    prediction = seconds(validate) / len(few.images)
    settling = seconds(lambda: method.settle(trainer.training_images()))
    measuring, measuring_in_test = measuring_seconds(trainer.subject(), steering, test_images)
    state = trainer.state()
    saving = seconds(lambda: trainer.checkpointer.save(state, replace(trainer.progress, work=1)))
    weights, training = (sum(tensor.nbytes for tensor in part.values()) for part in split_state(state))
    others_buffers = (workers - 1) * state[BUFFER].nbytes if BUFFER in state else 0
    process_memory = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(
        setup=setup,
        epoch=fmean(steps) * steps_per_epoch + settling + prediction * all_images + measuring + saving,
        steps=steps_per_epoch,
        prediction=prediction,
        memory=torch.cuda.max_memory_reserved() if on_gpu else process_memory,
        features=per_image,
        gpu_memory=torch.cuda.get_device_properties(device).total_memory if on_gpu else None,
        measures=measuring_in_test,
        weights=weights,
        checkpoint=weights + training + others_buffers,
    )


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
