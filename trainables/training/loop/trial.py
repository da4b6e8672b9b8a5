"""The `trial` that a user's loop is given."""

import sys
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from trainables.data.dataset import TrainingData
from trainables.training.loop.call import LoopCall
from trainables.training.loop.dataset import LoopDataset


class LoopTrial:
    """Its options and its training images, and the three calls by which it is searched, stored and guarded."""

    def __init__(self, call: LoopCall, data: TrainingData) -> None:
        self._call = call
        self.options = deepcopy(call.settings.options)  # as they stand after the remedies so far
        self.max_epochs = call.settings.epochs
        self.device = call.device
        self.classes = data.classes
        self.dataset = LoopDataset(data.train, call.now_and_then)
        self.unlabelled = LoopDataset(data.unlabelled, call.now_and_then) if data.unlabelled else None

    def keep(self, **things: Any) -> None:
        """Puts them in every checkpoint, and restores them in place after a crash, a stop or a rollback."""
        self._call.keep(things)

    def epochs(self) -> Iterator[int]:
        """The numbers of the epochs that are left, from 0. Between two, the model is validated and stored."""
        return self._call.epochs(sys._getframe(1))

    def log(self, **signals: Any) -> None:
        """Each becomes the curve train/NAME, and the guard watches `loss` and `gap`."""
        self._call.log(signals)
