"""What do the detectors cost? Fitting must not grow with the data, and scoring may add 20% to `predict`.

python benchmarks/detectors.py                      fitting, on ten thousand and on a million training images
python benchmarks/detectors.py MODEL IMAGES…        `predict` with a pulled model's detectors, and without them
"""

import shutil
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import sklearn.covariance  # noqa: F401 (so that the first fit does not pay for importing it)

import jemsweep
from trainables.data.dataset import ImageSet, PixelFile, Split, TrainingData
from trainables.evaluation.fitted import fit
from trainables.inference.manifest import MODEL_MANIFEST, read_manifest
from trainables.networks import Net
from trainables.settings import Classifier
from trainables.settings.parsing import to_json
from trainables.tasks import SingleLabel

SHAPE = (1, 28, 28)
BLOCK = 10_000  # images
REPEATS = 3


def fitting(count: int, folder: Path) -> str:
    """On a file of random images, which is mapped as the cache's files are."""
    random, path = np.random.default_rng(0), folder / "pixels"
    with path.open("wb") as file:
        for _ in range(count // BLOCK):
            file.write(random.bytes(BLOCK * np.prod(SHAPE)))
    rows = np.arange(count)
    train = ImageSet(PixelFile(path, (count, *SHAPE)), rows, rows % 2, rows, rows)
    data, settings = TrainingData(("a", "b"), train, Split(train.subset(rows[:500]))), Classifier()

    tracemalloc.start()  # which sees NumPy's arrays. Torch holds one batch
    started = time.process_time()
    fitted = fit(settings, Net(settings.network, SHAPE, SingleLabel(2)), data)
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stored = len(fitted.to_bytes())
    return f"{count:>9,} images: {seconds:.1f} s, {peak / 1e6:.0f} MB at the peak, {stored / 1e6:.1f} MB stored"


def command_seconds(model: Path, images: list[str], out: Path) -> float:
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "orchestrator", "predict", str(model), *images, "--out", str(out)]
    subprocess.run(command, check=True, capture_output=True)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def loaded_seconds(model: Path, images: list[str], _: Path) -> float:
    screener, started = jemsweep.load(model), time.process_time()
    screener.predict(images)
    return time.process_time() - started


def scoring(model: Path, images: list[str], folder: Path) -> None:
    """In processor time, with the two models taking turns."""
    without = shutil.copytree(model, folder / "without")
    (without / MODEL_MANIFEST).write_bytes(to_json(replace(read_manifest(model), fitted=None)))
    for name, seconds in (("the command", command_seconds), ("a loaded model", loaded_seconds)):
        pairs = [[seconds(one, images, folder / "out.csv") for one in (without, model)] for _ in range(REPEATS)]
        before, after = map(median, zip(*pairs, strict=True))
        print(f"{name}: {before:.2f} s without detectors, {after:.2f} s with them: {after / before - 1:+.0%}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            scoring(Path(sys.argv[1]), sys.argv[2:], Path(scratch))
        else:
            for images in (10_000, 1_000_000):
                print(fitting(images, Path(scratch)))
