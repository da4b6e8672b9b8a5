"""Decodes images once, into a file of bytes that every trial maps. It is keyed by content and settings.

Beside `KEY.pixels` lies `KEY.marks`, with eight bytes for each image: zero until the image is written, and then a
hash of its pixels. So an interrupted build goes on where it stopped, and identical images are found without reading.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from trainables.data.dataset import PixelFile, Shape
from trainables.data.decoding.pixels import Unreadable, fitted

VERSION = 1  # raise it when `pixels` would give other bytes for the same file
CHUNK = 64  # images

Reader = Callable[[str], np.ndarray]  # from a name to what `pixels.brightness` gives


@dataclass(frozen=True)
class Decoded:
    pixels: PixelFile
    marks: np.ndarray  # equal for identical images
    unreadable: dict[str, str]  # image: why


def cache_folder() -> Path:
    folder = Path(os.environ.get("JEMSWEEP_CACHE") or user_cache_path("jemsweep")).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def workers() -> int:
    return min(32, os.cpu_count() or 1)


def chunks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + CHUNK] for start in range(0, len(items), CHUNK))


def decode(read: Reader, names: Sequence[str], content: str, shape: Shape) -> Decoded:
    """`content` identifies the pictures, in this order, and all that is done to them before they are resized."""
    key = hashlib.sha256(repr((VERSION, content, shape)).encode()).hexdigest()[:32]
    pixels = PixelFile(cache_folder() / f"{key}.pixels", (len(names), *shape))
    marks = pixels.path.with_suffix(".marks")
    with FileLock(pixels.path.with_suffix(".lock")):
        sizes = {marks: 8 * len(names), pixels.path: prod(pixels.shape)}
        if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
            for path, size in sizes.items():
                with path.open("wb") as file:
                    file.truncate(size)
        todo = np.flatnonzero(np.fromfile(marks, dtype=np.uint64) == 0).tolist()
        unreadable = _fill(read, names, todo, pixels, marks) if todo else {}
        return Decoded(pixels, np.fromfile(marks, dtype=np.uint64), unreadable)


def _fill(read: Reader, names: Sequence[str], todo: list[int], pixels: PixelFile, marks: Path) -> dict[str, str]:
    _, channels, size, _ = pixels.shape
    unreadable: dict[str, str] = {}

    # Plain writes, not a memory map, on which a full disk is a crash instead of an error.
    def fill(rows: Sequence[int]) -> None:
        with pixels.path.open("r+b") as pixel_file, marks.open("r+b") as mark_file:
            for row in rows:
                try:
                    image = fitted(read(names[row]), size, channels).tobytes()
                except Unreadable as error:
                    unreadable[names[row]] = str(error)
                    continue
                pixel_file.seek(row * len(image))
                pixel_file.write(image)
                pixel_file.flush()
                mark_file.seek(row * 8)
                mark_file.write(hashlib.blake2b(image, digest_size=8).digest())

    console, batches = Console(stderr=True), list(chunks(todo))
    pool = ThreadPoolExecutor(workers())  # Pillow, GDCM and NumPy do their work outside the interpreter's lock
    try:
        label = f"Decoding {len(todo):,} images"
        quiet = not console.is_terminal
        for _ in track(pool.map(fill, batches), label, len(batches), console=console, transient=True, disable=quiet):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
    return dict(sorted(unreadable.items()))
