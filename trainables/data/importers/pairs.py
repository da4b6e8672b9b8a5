"""A user's (image, label) pairs, as a torch `Dataset` or any iterable gives them. One image is in memory at a time."""

import hashlib
import os
import pickle
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import prod
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from trainables.data.cache import cache_folder
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.preprocess import as_images
from trainables.errors import JemsweepError

MAX_PAIRS = 5_000_000
SECOND_READS = 1000  # by which a transform that changes one image in a hundred is all but sure to show

Pair = tuple[np.ndarray, np.ndarray]


class Pairs:
    """Reads the pairs once, into a nameless file in the cache. Its images then stand in for an array of them all."""

    def __init__(self, dataset: Any, make: Callable[[], Any]) -> None:
        """`make` gives the data set anew."""
        self._dataset, self._make = dataset, make
        self._file = TemporaryFile(dir=cache_folder())  # noqa: SIM115 (it lasts as long as this object)
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, np.dtype]] = []  # of each image in the file
        self._marks: set[bytes] = set()
        self._shape: tuple[int, ...] = ()
        self._extremes = np.zeros(0)
        generators = _global_generators()
        try:
            labels = [self._add(image, label) for image, label in _read(dataset)]
            self._file.flush()
        except OSError as error:
            raise JemsweepError(f"Cannot write to the cache {cache_folder()}: {error}. Set JEMSWEEP_CACHE.") from None
        self._has_drawn = generators != _global_generators()
        if not labels:
            raise Unreadable("it gives no (image, label) pair")
        if len({label.shape for label in labels}) > 1:
            raise Unreadable("its labels differ in length. Give each image one class, or a mark for every finding")
        self.labels = np.stack(labels)
        self.shape = (len(labels), *self._shape)
        self.dtype = np.result_type(*{dtype for _, dtype in self._places})
        self.itemsize = self.dtype.itemsize

    def _add(self, image: np.ndarray, label: np.ndarray) -> np.ndarray:
        number = len(self._places)
        if number == MAX_PAIRS:
            raise Unreadable(f"it gives more than {MAX_PAIRS:,} pairs, and may never end")
        (values,) = as_images("images", image[None])
        self._shape = self._shape or values.shape
        if values.shape != self._shape:
            raise Unreadable(f"image {number} has the shape {values.shape}, and the first {self._shape}. Resize them")
        so_far = np.array([values.min(), values.max(), *self._extremes])
        self._extremes = np.array([so_far.min(), so_far.max()])
        self._marks.add(_mark(image, label))
        self._places.append((self._file.tell(), values.dtype))
        self._file.write(values.tobytes())
        return label.copy()  # the data set may use its memory again

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, row: int) -> np.ndarray:
        # A plain read, since a memory map would count as this process's memory once all of it had been seen.
        offset, dtype = self._places[row]
        stored = os.pread(self._file.fileno(), prod(self._shape) * dtype.itemsize, offset)
        return np.frombuffer(stored, dtype).reshape(self._shape).astype(self.dtype)

    def min(self) -> Any:
        return self._extremes[0]

    def max(self) -> Any:
        return self._extremes[1]

    def vary(self) -> bool:
        """Whether reading them again gives a pair that the first reading did not. Their order may change.

        A draw from a global generator proves nothing, since it may be seeded by the image's number. But then every
        pair is read again.
        """
        count = max(min(SECOND_READS, 20 * len(self)), len(self) if self._has_drawn else 0)
        return any(_mark(*pair) not in self._marks for pair in islice(self._again(count), count))

    def _again(self, count: int) -> Iterator[Pair]:
        if _has_numbers(self._dataset):
            yield from _read(self._dataset, np.arange(count) * len(self) // count)
            return
        for _ in range(0, count, len(self)):
            pairs = _read(self._dataset)
            first = next(pairs, None)  # a generator is spent
            yield from [first] if first else _read(_anew(self._make))
            yield from pairs


@contextmanager
def own_code() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code may raise anything
        raise Unreadable(
            f"it must return a mapping of arrays, or (image, label) pairs of one size ({type(error).__name__}: {error})"
        ) from None


@own_code()
def _anew(make: Callable[[], Any]) -> Any:
    return make()


def _read(dataset: Any, numbers: np.ndarray | None = None) -> Iterator[Pair]:
    with own_code():
        pairs = dataset
        if _has_numbers(dataset):
            pairs = (dataset[int(number)] for number in (range(len(dataset)) if numbers is None else numbers))
        for image, label in pairs:
            yield np.asarray(image), np.asarray(label)


def _has_numbers(dataset: Any) -> bool:
    """torch's `IterableDataset` inherits a `__getitem__` that only raises."""
    is_stream = any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__)
    return hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not is_stream


def _mark(image: np.ndarray, label: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes() + repr(label.tolist()).encode()).digest()[:8]


def _global_generators() -> bytes:
    """Their states. torch has not drawn unless it has been imported."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state().numpy()
    return pickle.dumps(states)
