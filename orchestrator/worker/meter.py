"""Measures what a job takes of its GPUs, and how things stood if it ran out of memory."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Self

import torch

from orchestrator.records.usage import Shortage, Usage
from trainables.training.base import BaseTrainer

POLL = 1.0  # seconds between two readings of the utilisation, which is about the driver's own period
CROWDED = 0.1  # of a GPU's memory in others' hands. A process's CUDA context, which torch does not count, is less
# CUDA and its libraries report memory that they cannot get themselves as ordinary errors.
NO_MEMORY = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "DefaultCPUAllocator: can't allocate memory")


class Meter:
    """Adds this attempt to a trial's usage. On several workers it reads the first one's GPU."""

    def __init__(self, before: Usage, device: torch.device, share: float, workers: int) -> None:
        self.so_far = replace(before, share=share, workers=workers)  # without this attempt's time and utilisation
        self.device = device
        self._began = time.monotonic()
        self._readings: list[float] = []
        self._over = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def training_begins(self, trainer: BaseTrainer) -> None:
        """Only now is the utilisation read: compiling leaves the GPU idle, which says nothing of the training."""
        self.after_steps(trainer)
        if self.device.type == "cuda":
            self.so_far = replace(self.so_far, gpu_memory=torch.cuda.get_device_properties(self.device).total_memory)
            threading.Thread(target=self._read_utilisation, name="utilisation", daemon=True).start()

    def after_steps(self, trainer: BaseTrainer) -> None:
        """torch keeps the memory that a step took. Its own peak would also count cuDNN's one-off trials."""
        path, peak = trainer.fast_path, self.so_far.peak_memory
        if self.device.type == "cuda":
            peak = max(peak or 0, torch.cuda.memory_reserved(self.device))
        self.so_far = replace(self.so_far, peak_memory=peak, fast_path=(*path.used,), fallbacks=(*path.fallbacks,))

    def usage(self) -> Usage:
        usage = self.so_far
        seconds = (time.monotonic() - self._began) * usage.share * usage.workers
        utilisation = fmean(self._readings) if self._readings else usage.utilisation
        if self._readings and usage.utilisation is not None:
            utilisation = fmean([usage.utilisation, fmean(self._readings)], [usage.gpu_seconds, seconds])
        return replace(usage, gpu_seconds=usage.gpu_seconds + seconds, utilisation=utilisation)

    def _read_utilisation(self) -> None:
        import pynvml

        with suppress(pynvml.NVMLError, RuntimeError):  # a slice of a GPU, as MIG makes, has none
            while not self._over.wait(POLL):
                self._readings.append(torch.cuda.utilization(self.device) / 100)


def ran_out_of_memory(error: Exception) -> bool:
    is_reported = isinstance(error, RuntimeError) and any(words in str(error) for words in NO_MEMORY)
    return isinstance(error, torch.OutOfMemoryError) or is_reported


def shortage(share: float, workers: int) -> Shortage:
    """Call it while the job's tensors are still alive."""
    crowded = share > 0  # with too little memory even to ask
    if share:
        with suppress(RuntimeError):
            free, total = torch.cuda.mem_get_info()
            crowded = total - free - torch.cuda.memory_reserved() > CROWDED * total
    return Shortage(share=share, workers=workers, crowded=crowded)
