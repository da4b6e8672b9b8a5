"""Batches on the device: from a copy that sits there if the data fits, or else streamed from the cache."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from trainables.data.dataset import ImageSet

Batch = tuple[Tensor, Tensor]  # images in [-1, 1], labels
PREFETCH = 8  # batches
READERS = 4  # threads. One keeps up with a GPU from memory, but not while it waits for a disk
GPU_SHARE = 1 / 8  # of its free memory, at most, for a copy of the training images
HOST_BYTES = 64 * 2**20  # more than this is not worth a private copy: trials share the cache's pages


def scaled(pixels: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Bytes as floats in [-1, 1]. Every image that any model sees goes through here."""
    values = torch.as_tensor(pixels).to(device, non_blocking=True)
    return values if values.is_floating_point() else values.float().div_(127.5).sub_(1)  # floats are features


class BatchLoader:
    """Gives batches of one set of images, on one device."""

    def __init__(self, images: ImageSet, device: torch.device) -> None:
        self.images = images
        self.device = device
        self.labels = torch.tensor(images.labels, dtype=torch.long, device=device)
        room = torch.cuda.mem_get_info(device)[0] * GPU_SHARE if device.type == "cuda" else HOST_BYTES
        fits = len(images) * images.take(slice(1)).nbytes <= room
        self.resident = torch.from_numpy(images.take(slice(None))).to(device) if fits else None

    def batches(self, order: np.ndarray) -> Iterator[Batch]:
        """A batch for each row of `order`, which is (steps, batch size) and holds positions in the set."""
        positions = torch.tensor(order, device=self.device)
        resident = self.resident
        pixels = self._stream(order) if resident is None else (resident[row] for row in positions)
        for row, batch in zip(positions, pixels, strict=True):
            yield scaled(batch, self.device), self.labels[row]

    def _stream(self, order: np.ndarray) -> Iterator[Tensor]:
        with ThreadPoolExecutor(READERS, "prefetch") as readers:
            ahead: deque[Future[Tensor]] = deque()
            for row in order:
                ahead.append(readers.submit(self._read, row))
                if len(ahead) > PREFETCH:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)

    def _read(self, row: np.ndarray) -> Tensor:
        batch = torch.from_numpy(self.images.take(row))
        return batch.pin_memory() if self.device.type == "cuda" else batch


def epoch_order(images: int, batch_size: int, seed: int, weights: np.ndarray | None = None) -> np.ndarray:
    """One epoch's positions, (steps, batch size). A short last batch is left out: CUDA graphs need one shape."""
    random = np.random.default_rng(seed)
    order = random.permutation(images) if weights is None else random.choice(images, images, p=weights / weights.sum())
    return order[: len(order) - len(order) % batch_size].reshape(-1, batch_size)
