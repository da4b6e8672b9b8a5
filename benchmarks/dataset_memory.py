"""How much memory does it take to read a user's `Dataset`, as a share of its size?

    python benchmarks/dataset_memory.py

It is the rise of the process's peak resident memory while the set is read, checked, split and decoded into the cache.
A quarter of the set, read first, tells how much of that grows with the set. The same images stacked are the comparison.
"""

import argparse
import os
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import numpy as np

from trainables.data.prepare import prepare
from trainables.settings.sources import Data

SIDE = 256


class Noise:
    def __len__(self) -> int:
        return int(os.environ["IMAGES"])

    def __getitem__(self, number: int) -> tuple[np.ndarray, int]:
        coarse = np.random.default_rng(number).random((SIDE // 16, SIDE // 16), np.float32)
        return coarse.repeat(16, axis=0).repeat(16, axis=1), number % 2


def stacked() -> dict[str, np.ndarray]:
    noise = Noise()
    images, labels = zip(*(noise[number] for number in range(len(noise))), strict=True)
    return {"images": np.stack(images), "labels": np.array(labels)}


def peak_after(name: str, images: int) -> int:
    os.environ["IMAGES"] = str(images)
    prepare(Data(path=f"dataset_memory:{name}"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def share(name: str, images: int) -> str:
    """A small set goes first, so that the libraries' own memory does not count."""
    with TemporaryDirectory() as cache:
        os.environ["JEMSWEEP_CACHE"] = cache
        idle, quarter, whole = (peak_after(name, count) for count in (50, images // 4, images))
    size = images * SIDE**2 * 4
    return f"{(whole - idle) / size:.3f} of its size, and {(whole - quarter) / (0.75 * size):.3f} of each further byte"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=4000)
    images = parser.parse_args().images
    print(f"{images:,} images, {images * SIDE**2 * 4 / 2**30:.2f} GiB.")
    for name, label in (("Noise", "as a Dataset"), ("stacked", "stacked")):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(f"{label}: {process.submit(share, name, images).result()}")
