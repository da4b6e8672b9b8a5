"""One step of a ResNet-50 classifier at 224 px: jemsweep's own beside a plain autocast loop.

    python benchmarks/classifier_step.py --json

The plain loop's batch is already on the device. jemsweep reads each of its batches from a file, as it does when the
images do not fit the GPU. On a CPU, give a smaller --network and --size.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from trainables.tasks import SingleLabel

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs in a clone, with nothing installed

from benchmarks.jem_step import milliseconds
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, PixelFile, Split, TrainingData
from trainables.networks import Net
from trainables.settings import Classifier, Network
from trainables.training.trainer import STRETCH, Trainer, default_device

TARGET = 0.9  # of the plain loop's speed
IMAGES = 512


def plain_milliseconds(settings: Classifier, images: ImageSet, device: torch.device) -> float:
    net = Net(settings.network, images.shape, SingleLabel(2)).place(device)
    optimizer = torch.optim.AdamW(net.parameters(), settings.lr, fused=True)
    batch = scaled(images.take(slice(settings.batch_size)), device)
    labels = torch.tensor(images.labels[: settings.batch_size], device=device)

    def steps(count: int) -> float:
        for _ in range(count):
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                loss = F.cross_entropy(net(batch).logits, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return milliseconds(steps, STRETCH)


def measure(device: torch.device, network: str = "resnet50", size: int = 224, batch: int = 64) -> dict[str, Any]:
    settings = Classifier(network=Network(**Network.long_form(network)), batch_size=batch, epoch_steps=1000, lr=1e-4)
    with TemporaryDirectory() as folder:
        pixels = PixelFile(Path(folder, "random.pixels"), (IMAGES, 3, size, size))
        np.random.default_rng(0).integers(0, 256, pixels.shape, dtype=np.uint8).tofile(pixels.path)
        rows = np.arange(IMAGES)
        images = ImageSet(pixels, rows, rows % 2, rows.astype(str), rows)
        plain_ms = plain_milliseconds(settings, images, device)

        trainer = Trainer(settings, TrainingData(("a", "b"), images, Split(images)), device=device)
        trainer.feed.loader.resident = None
        tuned_ms = milliseconds(lambda _: trainer.advance(), STRETCH)
    return {"plain_ms": plain_ms, "tuned_ms": tuned_ms, "ratio": plain_ms / tuned_ms} | vars(trainer.fast_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--network", default="resnet50")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    found = measure(default_device(), arguments.network, arguments.size)
    line = "plain {plain_ms:.1f} ms, tuned {tuned_ms:.1f} ms: {ratio:.2f}×".format(**found)
    print(json.dumps(found, indent=2) if arguments.json else line)


if __name__ == "__main__":
    main()
