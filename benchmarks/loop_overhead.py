"""What does it cost to wrap the manual's JEM loop, validation aside? The target is under 3%.

python benchmarks/loop_overhead.py

The same function runs on its own, with its images in a `TensorDataset`, and under the trainer, with a checkpoint after
each epoch. The two take turns every few steps, and the processor's time is counted, so that other work on the machine
slows both alike. Both have the allocator's settings that the trainer makes.
"""

import math
import re
import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.settings import Guard, Loop
from trainables.settings.references import imported
from trainables.training.loop.trainer import LoopTrainer

MANUAL = Path(__file__).parents[1] / "docs/own-code.md"
OPTIONS = {"lr": 1e-4, "steps": 5, "step_size": 1.0}
SETTINGS = Loop(model="plain:build", loop="paper:train", epochs=2, options=OPTIONS, guard=Guard(ladder=()))
IMAGES, RUNS = 2048, 3
TARGET = 1 / 1.03  # of the loop's own speed


def now() -> float:
    """A GPU's work is not the processor's, so there the clock counts."""
    if not torch.cuda.is_available():
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


class Unvalidated(LoopTrainer):
    def _validate(self) -> tuple[dict[str, float], None]:
        return {"val/loss": 0.0, "val/auroc": 1.0}, None


def seconds(data: TrainingData) -> tuple[float, float]:
    """Of the loop on its own, and of the wrapped one, which catches up whenever the other has taken a step."""
    images, steps = scaled(data.train.take(slice(None)), torch.device("cpu")), count(1)
    began = now()
    trainer = Unvalidated(SETTINGS, data)
    wrapped = now() - began

    def catch_up(until: float) -> None:
        nonlocal wrapped
        started = now()
        while trainer.progress.step + len(trainer.call.rows) < until and not trainer.progress.outcome:
            trainer.advance()
        wrapped += now() - started

    trial = SimpleNamespace(
        options=OPTIONS,
        device=trainer.device,
        dataset=TensorDataset(images, torch.from_numpy(data.train.labels)),
        epochs=lambda: range(SETTINGS.epochs),
        keep=lambda **things: None,
        log=lambda **signals: catch_up(next(steps)),
    )
    imported(SETTINGS.loop)(imported(SETTINGS.model)(data.train.shape, 2).to(trial.device), trial)
    catch_up(math.inf)
    trainer.close()
    assert trainer.progress.outcome == "finished"
    return now() - began - wrapped, wrapped


def measure(images: int = IMAGES) -> dict[str, Any]:
    pixels = np.random.default_rng(0).integers(0, 256, (images, 1, 28, 28), dtype=np.uint8)
    train = ImageSet.of(pixels, np.arange(images) % 2)
    data = TrainingData(("a", "b"), train, Split(train))
    with TemporaryDirectory() as folder:
        for name, text in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
            Path(folder, name).write_text(text)
        sys.path.append(folder)
        seconds(replace(data, train=train.some(128)))  # which has the imports
        runs = [seconds(data) for _ in range(RUNS)]
    return {"runs": runs, "ratio": median(alone / wrapped for alone, wrapped in runs)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for alone, wrapped in measure()["runs"]:
        print(f"alone {alone:.2f} s, wrapped {wrapped:.2f} s: {wrapped / alone:.3f}")
