"""How fast is input, and how does it scale?

    python benchmarks/data_input.py FOLDER    # a folder for each class, of JPEG or PNG files

1. An epoch's batches from the cache, against torchvision's ImageFolder with a DataLoader on the same cores.
2. Time and private memory, to decode and load the folder and ten times as many images.
3. Reading and splitting 224,000 rows of CheXpert's labels.
"""

import argparse
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from trainables.data.batches import BatchLoader, epoch_order
from trainables.data.dataset import ImageSet
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.prepare import prepare
from trainables.settings.sources import Data

BATCH = 64


def everything(folder: Path, size: int) -> ImageSet:
    prepared = prepare(Data(path=str(folder), size=size))
    return prepared.data.images(prepared.data.rows["split"] != "", prepared.classes)


def epoch_seconds(images: ImageSet) -> float:
    """With the making of the loader, which a trial pays only once."""
    started = time.perf_counter()
    for _ in BatchLoader(images, torch.device("cpu")).batches(epoch_order(len(images), BATCH, 0)):
        pass
    return time.perf_counter() - started


def against_image_folder(folder: Path, size: int) -> None:
    steps = [
        transforms.Grayscale(),
        transforms.Resize((size, size)),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 0.5),
    ]
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = DataLoader(
        images, BATCH, shuffle=True, num_workers=os.cpu_count(), persistent_workers=True, drop_last=True
    )
    times = []
    for _ in range(3):
        started = time.perf_counter()
        for _ in loader:
            pass
        times.append(time.perf_counter() - started)
    cached = everything(folder, size)
    ours = min(epoch_seconds(cached) for _ in range(3))
    print(f"An epoch at {size} px: ImageFolder {min(times):.3f} s, cache {ours:.3f} s, {min(times) / ours:.0f}×")


def cost(folder: Path) -> tuple[int, float, float]:
    """Images, seconds, and the peak of private memory above the start in MB. Run in a process of its own."""

    def private() -> int:
        memory = psutil.Process().memory_info()
        return memory.rss - memory.shared

    base, peak, done = private(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], private())

    threading.Thread(target=watch).start()
    started = time.perf_counter()
    images = everything(folder, 256)
    epoch_seconds(images)
    done.set()
    return len(images), time.perf_counter() - started, (peak[0] - base) / 2**20


def scaling(folder: Path, scratch: Path) -> None:
    for times in (1, 10):
        for file in (path for path in folder.glob("*/*") if path.is_file()):
            place = scratch / f"times{times}" / file.parent.name
            place.mkdir(parents=True, exist_ok=True)
            for copy in range(times):
                (place / f"{copy}-{file.name}").symlink_to(file.absolute())
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            count, seconds, megabytes = process.submit(cost, scratch / f"times{times}").result()
        print(
            f"{count:,} images at 256 px ({count / 16:,.0f} MB): {seconds:.1f} s, {megabytes:.0f} MB of private memory"
        )


def chexpert_labels(scratch: Path) -> None:
    cells = np.random.default_rng(0).choice(["", "1.0", "0.0", "-1.0"], (224_000, 14), p=[0.7, 0.17, 0.1, 0.03])
    lines = [",".join(["Path,Sex,Age,Frontal/Lateral,AP/PA", *CHEXPERT.findings])]
    for number, marks in enumerate(cells.tolist()):
        path = f"CheXpert-v1.0-small/train/patient{number * 2 // 7:05}/study{number % 7}/view1_frontal.jpg"
        lines.append(",".join([path, "Female,68", "Frontal,AP" if number % 7 else "Lateral,", *marks]))
    (scratch / "train.csv").write_text("\n".join(lines))
    started = time.perf_counter()
    kept = len(prepare(Data(path=str(scratch / "train.csv")), labels_only=True).data.rows)
    print(f"224,000 rows of labels, of which {kept:,} are kept: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    source = parser.parse_args().folder
    with TemporaryDirectory() as temporary:
        os.environ["JEMSWEEP_CACHE"] = f"{temporary}/cache"
        against_image_folder(source, 64)
        against_image_folder(source, 224)
        scaling(source, Path(temporary))
        chexpert_labels(Path(temporary))
