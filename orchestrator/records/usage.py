"""What a trial took of its machines, and what it was given after it ran out of memory."""

from dataclasses import dataclass
from typing import Any

GIB = 2**30


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a trial's training has taken so far, over all its attempts. What was not measured is None."""

    workers: int = 1  # in its latest attempt, as are the next four
    share: float = 0.0  # of a GPU, for each worker
    gpu_memory: int | None = None  # bytes that one GPU has
    fast_path: tuple[str, ...] = ()  # the speed-ups that are in use
    fallbacks: tuple[str, ...] = ()  # a sentence for each that was tried and given up
    gpu_seconds: float = 0.0  # the time for which it held GPUs, times its share of them
    utilisation: float | None = None  # the share of that time in which its GPU ran a kernel, a neighbour's included
    peak_memory: int | None = None  # bytes, on one GPU

    def shown(self) -> dict[str, Any]:
        """The fields of a trial's line in `status --json`."""
        return {
            "workers": self.workers,
            "gpus": self.share * self.workers,
            "gpu_hours": round(self.gpu_seconds / 3600, 6),
            "gpu_utilisation": self.utilisation,
            "peak_memory_bytes": self.peak_memory,
            "fast_path": list(self.fast_path),
            "fallbacks": list(self.fallbacks),
        }

    def metrics(self) -> dict[str, float]:
        """For MLflow. A trial that held no GPU has none."""
        measured = {
            "gpu/hours": self.gpu_seconds / 3600 or None,
            "gpu/utilisation": self.utilisation,
            "gpu/peak_memory_gib": self.peak_memory and self.peak_memory / GIB,
        }
        return {name: value for name, value in measured.items() if value is not None}

    def tags(self) -> dict[str, str]:
        """For MLflow."""
        return {
            "workers": str(self.workers),
            "fast_path": ", ".join(self.fast_path) or "none",
            "fallbacks": " ".join(self.fallbacks) or "none",
        }


@dataclass(frozen=True, kw_only=True)
class Shortage:
    """How things stood when a job ran out of GPU memory."""

    share: float  # of a GPU, for each worker
    workers: int
    crowded: bool  # other processes held a good part of the GPU's memory


@dataclass(frozen=True, kw_only=True)
class MemoryGrant:
    """What a trial has been given so that it fits into memory."""

    share: float = 0.0  # the least share of a GPU with which it is placed
    accumulate: int | None = None  # in place of its settings' own

    @property
    def changes(self) -> dict[str, Any]:
        """To its settings, by dotted key."""
        return {"accumulate": self.accumulate} if self.accumulate else {}
