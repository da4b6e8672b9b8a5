"""One JEM iteration: jemsweep's own, guard included, beside the paper's plain loop. It needs only torch and NumPy.

    python benchmarks/jem_step.py [WORK…] --json

With no work named, a GPU runs the four of published size, and a CPU the two small ones.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from trainables.methods.jem.recipes import PLAIN
from trainables.tasks import SingleLabel

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs in a clone, with nothing installed

from benchmarks.plain_jem import PlainJem
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.methods.base import Executor
from trainables.networks import Net
from trainables.settings import Jem, Network
from trainables.training.trainer import STRETCH, Trainer, default_device

WORKS = {  # network, images' shape, batch, SGLD steps
    "convnet28": ("convnet", (1, 28, 28), 64, 20),
    "small28": ("wrn-16-2", (1, 28, 28), 64, 20),
    "cifar32": ("wrn-28-10", (3, 32, 32), 64, 20),
    "thesis64": ("wrn-52-2", (3, 64, 64), 32, 40),
    "thesis224": ("wrn-52-2", (3, 224, 224), 32, 40),
}
TARGETS = {"small28": 12, "cifar32": 2.8, "thesis64": 8, "thesis224": 3.5}  # times the plain loop's speed, on an H200


def milliseconds(steps: Callable[[int], object], count: int) -> float:
    """Of one step: the median of three rounds, after one to warm up. `steps` must end by waiting for the device."""
    times = []
    for _ in range(4):
        started = time.perf_counter()
        steps(count)
        times.append(1000 * (time.perf_counter() - started) / count)
    return median(times[1:])


def long_run(work: str) -> tuple[Jem, TrainingData]:
    """As in a long run of the paper's, so that compiling repays and the rate is still tiny. The images are random."""
    network, shape, batch, moves = WORKS[work]
    schedule = {"epochs": 200, "epoch_steps": 1000, "lr": 1e-4, "warmup": 1000}
    settings = Jem(network=Network(**Network.long_form(network)), batch_size=batch, **schedule)
    settings = settings.changed(PLAIN | {"sgld.steps": moves})
    pixels = np.random.default_rng(0).integers(0, 256, (512, *shape), dtype=np.uint8)
    images = ImageSet.of(pixels, np.arange(512) % 10)
    return settings, TrainingData(tuple("0123456789"), images, Split(images))


def measure(device: torch.device, work: str, sampling: str | None = None) -> dict[str, Any]:
    settings, data = long_run(work)
    images, batch, on_gpu = data.train, settings.batch_size, device.type == "cuda"

    plain = PlainJem(settings, Net(settings.network, images.shape, SingleLabel(10)).to(device), images.shape)
    on_host = scaled(images.take(slice(batch)), torch.device("cpu")), torch.as_tensor(images.labels[:batch])
    plain_ms = milliseconds(lambda count, plain=plain: [plain.step(*on_host) for _ in range(count)], 3 if on_gpu else 1)
    del plain

    trainer = Trainer(settings.changed({"fast": not sampling}), data, device=device)
    if sampling:
        trainer.method.use(Executor(compiled=sampling == "compiled"))
    order = np.tile(np.arange(batch), (STRETCH if on_gpu else 1, 1))
    tuned_ms = milliseconds(lambda _: trainer.stretch(trainer.feed.loader.batches(order)), len(order))
    return {"plain_ms": plain_ms, "tuned_ms": tuned_ms, "ratio": plain_ms / tuned_ms} | vars(trainer.fast_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--sampling", choices=["eager", "compiled"], help="in float32, in place of the fast path")
    arguments = parser.parse_args()
    unknown = set(arguments.works) - set(WORKS)
    if unknown:
        parser.error(f"there is no work {min(unknown)}")
    torch.backends.cudnn.benchmark = True
    device = default_device()
    works = arguments.works or (list(TARGETS) if device.type == "cuda" else list(WORKS)[:2])
    results = {work: measure(device, work, arguments.sampling) for work in works}
    if arguments.json:
        print(json.dumps(results, indent=2))
        return
    for work, found in results.items():
        print("{:10} plain {plain_ms:8.1f} ms, tuned {tuned_ms:8.1f} ms: {ratio:.2f}×".format(work, **found))


if __name__ == "__main__":
    main()
