"""Decodes images once, into a file of bytes that every trial maps. It is keyed by content and settings.

Beside `KEY.pixels` lies `KEY.marks`, with eight bytes for each image: zero until the image is written, and then a
hash of its pixels. So an interrupted build goes on where it stopped, and identical images are found without reading.
`KEY.looks` holds each image's aspect ratio and brightness, by which an OOD set may differ in a trivial way.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from trainables.data.dataset import PixelFile, Shape
from trainables.data.decoding.isolation import stop_idle
from trainables.data.decoding.pixels import Unreadable, fitted
from trainables.data.decoding.resources import free_memory, usable_cpus
from trainables.private_files import private_file
from trainables.settings.preprocessing import Fit

VERSION = 2  # raise it when `decoding` would give other bytes for the same file
CHUNK = 64  # images
SAMPLE = 4  # images
MAX_WORKERS = 32
WORKER_BYTES = 2**28  # what one thread needs to decode a mammogram
COPIES = 5  # what decoding needs at its peak, as a multiple of the decoded picture
LOOKS = np.dtype([("aspect_ratio", "f4"), ("brightness", "f4")])  # width over height as stored; the mean, in [0, 1]

Reader = Callable[[str], np.ndarray]  # from a name to what `pixels.brightness` gives


@dataclass(frozen=True)
class Cached:
    """A set of images in the cache, and those that could not be put there."""

    names: Sequence[str]
    pixels: PixelFile
    marks: np.ndarray  # equal for identical images
    looks: np.ndarray  # of the type LOOKS
    unreadable: dict[str, str]  # image: why

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """What a table of these images gains by their decoding."""
        looks = {name: self.looks[name].astype(float).round(4) for name in ("aspect_ratio", "brightness")}
        return {"row": np.arange(len(self.marks)), "mark": self.marks, **looks}


def cache_folder() -> Path:
    folder = Path(os.environ.get("JEMSWEEP_CACHE") or user_cache_path("jemsweep")).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def workers(picture_bytes: int = 0) -> int:
    """How many threads may decode at once: one for each CPU, within half of the free memory."""
    each = max(WORKER_BYTES, COPIES * picture_bytes)
    return max(1, min(MAX_WORKERS, usable_cpus(), free_memory() // 2 // each))


def chunks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + CHUNK] for start in range(0, len(items), CHUNK))


def cached(
    read: Reader, names: Sequence[str], content: str, shape: Shape, fit: Fit = "squeeze", among: Cached | None = None
) -> Cached:
    """`content` identifies the pictures, in this order, and all that is done to them before they are resized.

    If they are `among` others that were decoded in the same way, they are copied from there.
    """
    if fit != "squeeze":
        content = f"{content} {fit}"
    key = hashlib.sha256(repr((VERSION, content, shape)).encode()).hexdigest()[:32]
    pixels = PixelFile(cache_folder() / f"{key}.pixels", (len(names), *shape))
    marks, looks = pixels.path.with_suffix(".marks"), pixels.path.with_suffix(".looks")
    with FileLock(pixels.path.with_suffix(".lock")):
        sizes = {marks: 8 * len(names), pixels.path: prod(pixels.shape)}
        if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
            for path, size in sizes.items():
                with private_file(path).open("wb") as file:
                    file.truncate(size)
        with private_file(looks).open("ab") as file:
            file.truncate(LOOKS.itemsize * len(names))
        if among and not np.fromfile(marks, dtype=np.uint64).any():
            _copy(among, names, pixels.path)
        is_missing = (np.fromfile(marks, dtype=np.uint64) == 0) | (np.fromfile(looks, LOOKS)["aspect_ratio"] == 0)
        todo = np.flatnonzero(is_missing).tolist()
        unreadable = _fill(read, names, todo, pixels, fit) if todo else {}
        return Cached(names, pixels, np.fromfile(marks, dtype=np.uint64), np.fromfile(looks, LOOKS), unreadable)


def _copy(source: Cached, names: Sequence[str], path: Path) -> None:
    row_of = {name: row for row, name in enumerate(source.names)}
    rows = [row_of[name] for name in names]
    with path.open("r+b") as file:
        # Mapped anew for each chunk, so that what has been read is let go.
        file.writelines(replace(source.pixels)[np.array(chunk)].tobytes() for chunk in chunks(rows))
    source.looks[rows].tofile(path.with_suffix(".looks"))
    source.marks[rows].tofile(path.with_suffix(".marks"))


def _fill(read: Reader, names: Sequence[str], todo: list[int], pixels: PixelFile, fit: Fit) -> dict[str, str]:
    _, channels, size, _ = pixels.shape
    unreadable: dict[str, str] = {}

    # Plain writes, not a memory map, on which a full disk is a crash instead of an error.
    def fill(rows: Sequence[int]) -> int:
        """Returns the bytes of the largest picture."""
        largest = 0
        with (
            pixels.path.open("r+b") as pixel_file,
            pixels.path.with_suffix(".looks").open("r+b") as look_file,
            pixels.path.with_suffix(".marks").open("r+b") as mark_file,
        ):
            for row in rows:
                try:
                    picture = read(names[row])
                except Unreadable as error:
                    unreadable[names[row]] = str(error)
                    continue
                largest = max(largest, picture.nbytes)
                image = fitted(picture, size, channels, fit)
                look = np.array((picture.shape[1] / picture.shape[0], image.mean() / 255), LOOKS)
                del picture  # or it would stay in memory while the next is read
                pixel_file.seek(row * image.nbytes)
                pixel_file.write(image.tobytes())
                pixel_file.flush()
                look_file.seek(row * look.nbytes)
                look_file.write(look.tobytes())
                mark_file.seek(row * 8)
                mark_file.write(hashlib.blake2b(image.tobytes(), digest_size=8).digest())
        return largest

    # A few images from all over the set go first, to show how much memory a thread needs.
    sample = todo[:: ceil(len(todo) / SAMPLE)]
    batches = list(chunks(sorted(set(todo) - set(sample))))
    pool = ThreadPoolExecutor(workers(fill(sample)))  # the decoders work outside the interpreter's lock
    console = Console(stderr=True)
    try:
        label = f"Decoding {len(todo):,} images"
        quiet = not console.is_terminal
        for _ in track(pool.map(fill, batches), label, len(batches), console=console, transient=True, disable=quiet):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
        stop_idle()
    return dict(sorted(unreadable.items()))
