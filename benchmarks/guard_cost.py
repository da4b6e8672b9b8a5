"""What share of a JEM's training step goes to watching it? The target is under 2%.

python benchmarks/guard_cost.py
"""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import torch

from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.methods.jem.recipes import PLAIN
from trainables.settings import Jem, Network
from trainables.training.divergence import DivergenceMonitor
from trainables.training.trainer import Trainer

WORKS = {"convnet, 12 px": ("convnet", 12), "convnet, 28 px": ("convnet", 28), "wrn-10-1, 28 px": ("wrn", 28)}


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def share(network: str, size: int) -> tuple[float, float]:
    """A step's time, and that of measuring and judging its signals."""
    pixels = np.random.default_rng(0).integers(0, 256, (1024, 1, size, size), dtype=np.uint8)
    images = ImageSet.of(pixels, np.arange(1024) % 2)
    sgld = {"sgld.steps": 10, "sgld.chains": 16, "sgld.buffer": 500}
    settings = Jem(network=Network(name=network), batch_size=32).changed(PLAIN | sgld)
    trainer = Trainer(settings, TrainingData(("a", "b"), images, Split(images)), device=torch.device("cpu"))
    method, monitor = trainer.method, DivergenceMonitor()
    batch = next(trainer.feed.loader.batches(np.arange(32)[None]))
    step = seconds(lambda: method.step(*batch, 1e-5), 15)
    logp = torch.randn(48)

    def guard() -> None:
        signals = method.diagnostics(logp[:32], logp[32:], method.sampler.chains, method.sampler.slope_for_guard)
        row = dict(zip(signals, torch.stack(list(signals.values())).tolist(), strict=True))
        monitor.see(1000, row, method.sampler_health(row))

    return step, seconds(guard, 600)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, work in WORKS.items():
        step, guard = share(*work)
        print(f"{name:18} step {1000 * step:6.1f} ms, guard {1000 * guard:.2f} ms: {guard / step:.1%}")
