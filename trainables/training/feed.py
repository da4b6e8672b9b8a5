"""Which images a step gets. That depends on the seed and the step's number alone."""

from collections.abc import Iterator

import numpy as np
import torch

from trainables.data.batches import Batch, BatchLoader, epoch_order
from trainables.data.dataset import ImageSet
from trainables.methods.base import Method
from trainables.seeds import derive


class Feed:
    """Gives a method one worker's rows of each batch."""

    def __init__(self, train: ImageSet, epoch_steps: int, seed: int, device: torch.device) -> None:
        self.train, self.epoch_steps, self.seed = train, epoch_steps, seed
        self.loader = BatchLoader(train, device)

    def batches(self, method: Method, done: int) -> Iterator[Batch]:
        """What is left of the epoch after `done` steps in all."""
        return self.loader.batches(self.order(method, done))

    def any_batch(self, method: Method) -> Batch:
        rows = min(method.settings.batch_size, len(self.train)) // method.team.size
        return next(self.loader.batches(np.arange(rows).repeat(method.orders)[None]))

    def order(self, method: Method, done: int) -> np.ndarray:
        """The positions of the images in `batches`, (steps, images). An epoch need not be one pass over the data."""
        settings, labels = method.settings, self.train.labels
        weights = method.net.task.image_weights(labels) if settings.balance == "sampling" else None
        batch_size, epoch_steps = min(settings.batch_size, len(labels)), self.epoch_steps
        steps, pass_steps = epoch_steps - done % epoch_steps, len(labels) // batch_size

        def passes(name: str) -> np.ndarray:
            numbers = range(done // pass_steps, (done + steps - 1) // pass_steps + 1)
            orders = [epoch_order(len(labels), batch_size, derive(self.seed, name, n), weights) for n in numbers]
            return np.concatenate(orders)[done % pass_steps :][:steps]

        orders = [passes(f"order{n or ''}") for n in range(method.orders)]  # each is (steps, batch size)
        return np.stack(orders, axis=2)[:, method.team.rank :: method.team.size].reshape(steps, -1)
