"""Training images as a torch `Dataset`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from trainables.data.batches import Batch, scaled
from trainables.data.dataset import ImageSet


class LoopDataset(Dataset[Batch]):
    """Images in [-1, 1], on the host, each with its class's number or with a float for each finding."""

    def __init__(self, images: ImageSet, on_read: Callable[[], None]) -> None:
        self._images = images
        self._on_read: Callable[[], None] | None = on_read
        self.labels = torch.tensor(images.labels, dtype=torch.float32 if images.labels.ndim > 1 else torch.long)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, which: Any) -> Batch:
        """One image, or for a slice or a list of positions a batch."""
        if self._on_read:
            self._on_read()
        which = np.arange(*which.indices(len(self))) if isinstance(which, slice) else np.asarray(which)
        rows = np.atleast_1d(which)
        images, labels = scaled(self._images.take(rows), torch.device("cpu")), self.labels[rows]
        return (images, labels) if which.ndim else (images[0], labels[0])

    def __getitems__(self, positions: Sequence[int]) -> list[tuple[Tensor, ...]]:
        """How a `DataLoader` reads a batch at once."""
        return list(zip(*self[positions], strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """For a loader's worker that is not forked."""
        return vars(self) | {"_on_read": None}
