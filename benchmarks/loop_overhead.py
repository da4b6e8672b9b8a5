"""What does it cost to wrap the manual's JEM loop, validation aside? The target is under 3%.

python benchmarks/loop_overhead.py

The same function runs on its own, with its images in a `TensorDataset`, and under the trainer, with a checkpoint after
each epoch. They take turns, and the processor's time is counted, so that other work on the machine matters little.
"""

import re
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import torch
from torch.utils.data import TensorDataset

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.settings import Guard, Loop
from trainables.settings.references import imported
from trainables.training.base import default_device
from trainables.training.loop.trainer import LoopTrainer

MANUAL = Path(__file__).parents[1] / "docs/own-code.md"
OPTIONS = {"lr": 1e-4, "steps": 5, "step_size": 1.0}
SETTINGS = Loop(model="plain:build", loop="paper:train", epochs=2, options=OPTIONS, guard=Guard(ladder=()))
IMAGES, PAIRS = 1024, 5


def now() -> float:
    """A GPU's work is not the processor's, so there the clock counts."""
    if not torch.cuda.is_available():
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


class Unvalidated(LoopTrainer):
    def _validate(self) -> tuple[dict[str, float], None]:
        return {"val/loss": 0.0, "val/auroc": 1.0}, None


def alone(data: TrainingData) -> float:
    images = scaled(data.train.take(slice(None)), torch.device("cpu"))
    trial = SimpleNamespace(
        options=OPTIONS,
        device=default_device(),
        dataset=TensorDataset(images, torch.from_numpy(data.train.labels)),
        epochs=lambda: range(SETTINGS.epochs),
        keep=lambda **things: None,
        log=lambda **signals: None,
    )
    started = now()
    imported(SETTINGS.loop)(imported(SETTINGS.model)(data.train.shape, 2).to(trial.device), trial)
    return now() - started


def wrapped(data: TrainingData) -> float:
    started = now()
    assert len(list(Unvalidated(SETTINGS, data).run())) == SETTINGS.epochs
    return now() - started


if __name__ == "__main__":
    torch.set_num_threads(1)
    pixels = np.random.default_rng(0).integers(0, 256, (IMAGES, 1, 28, 28), dtype=np.uint8)
    train = ImageSet.of(pixels, np.arange(IMAGES) % 2)
    data = TrainingData(("a", "b"), train, Split(train))
    with TemporaryDirectory() as folder:
        for name, text in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
            Path(folder, name).write_text(text)
        sys.path.append(folder)
        _, *pairs = [(alone(data), wrapped(data)) for _ in range(1 + PAIRS)]  # the first has the imports
    ratios = sorted(after / before for before, after in pairs)
    print(f"alone {median(before for before, _ in pairs):.2f} s; wrapped / alone: {median(ratios):.3f}", end=" ")
    print(f"({ratios[0]:.3f} to {ratios[-1]:.3f} over {PAIRS} pairs)")
