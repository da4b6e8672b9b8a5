"""Times a few real steps of one model, and measures the memory and storage that it takes."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from trainables.data.dataset import Split, TrainingData
from trainables.evaluation.evaluate import evaluate
from trainables.methods.base import State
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
    memory: int  # bytes: the GPU's, or on a CPU the whole process's
    card: int | None  # bytes that the GPU has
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

    began = time.perf_counter()
    trainer = Trainer(settings, data, device=device, first_weights=first_weights)
    method, batch = trainer.method, trainer.any_batch(trainer.method.orders)
    seconds(lambda: method.step(*batch, 0.0))
    setup = time.perf_counter() - began
    steps: list[float] = []
    while len(steps) < 2 or sum(steps) < SECONDS:
        steps.append(seconds(lambda: method.step(*batch, 0.0)))

    few = Split(data.val.images.some(VALIDATED))
    all_images = len(data.val.images) + sum(map(len, data.val.ood.values()))
    validation = seconds(lambda: evaluate(settings, method.model, data.classes, few, "val"))
    validation *= all_images / len(few.images)
    validation += seconds(lambda: method.settle(trainer.training_images()))
    saving = seconds(lambda: trainer.checkpointer.save(method.state(), replace(trainer.progress, work=1)))
    weights, training = (sum(tensor.nbytes for tensor in part.values()) for part in split_state(method.state()))
    on_gpu = device.type == "cuda"
    process_memory = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(
        setup=setup,
        epoch=sum(steps) / len(steps) * trainer.epoch_steps + validation + saving,
        steps=trainer.epoch_steps,
        memory=torch.cuda.max_memory_reserved() if on_gpu else process_memory,
        card=torch.cuda.get_device_properties(device).total_memory if on_gpu else None,
        weights=weights,
        checkpoint=weights + training,
    )
