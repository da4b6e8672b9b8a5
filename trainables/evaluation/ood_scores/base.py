"""What a fitted OOD score is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor, nn

    from trainables.data.dataset import ImageSet
    from trainables.evaluation.ood_scores.probe import Probe


@dataclass(frozen=True)
class Representations:
    """Some images, in the forms that a score may look at. Each array has a row for each image."""

    layers: dict[str, np.ndarray]  # the network's features: `last`, and `early1`… where it has inner layers
    pixels: np.ndarray  # flat, in [0, 1], and shrunk to 32 px if they were larger
    labels: np.ndarray | None = None  # only of training images
    _probe: "Probe | None" = None  # a baseline has no network
    _images: "ImageSet | None" = None

    @property
    def features(self) -> np.ndarray:
        """What the network's head sees."""
        return self.layers["last"]

    @cached_property
    def logits(self) -> np.ndarray:
        """What `network` gives: (images, classes), or with several findings (images, findings, 2)."""
        assert self._probe
        assert self._images
        return self._probe.logits(self._images)

    @cached_property
    def network(self) -> "nn.Module":
        """A copy of the network, from `inputs` to logits. Gradients reach both the inputs and its parameters."""
        assert self._probe
        return self._probe.network()

    @cached_property
    def inputs(self) -> "Tensor":
        """The images at their full size, in [-1, 1] and on the network's device. In `fit`, take them by `batches`."""
        assert self._probe
        assert self._images
        return self._probe.inputs(self._images)

    def batches(self) -> Iterator[Self]:
        """The same images, in parts that the network can take at once."""
        if not (self._probe and self._images):
            yield self
            return
        for rows in self._probe.batches(self._images):
            layers = {name: features[rows] for name, features in self.layers.items()}
            labels = None if self.labels is None else self.labels[rows]
            yield type(self)(layers, self.pixels[rows], labels, self._probe, self._images.subset(rows))

    def running(self) -> AbstractContextManager[Any]:
        """The context in which a score is called."""
        return self._probe.running() if self._probe else nullcontext()


class OodScore(ABC):
    """A score that is fitted on training images, and is higher for a more familiar image.

    Whatever `fit` sets on `self` is stored with the model. It must be numbers, arrays, or dictionaries of them.
    Tensors become NumPy arrays.

        class UsualBrightness(OodScore):
            def fit(self, train):
                self.usual = np.median(train.pixels.mean(axis=1))

            def score(self, images):
                return -abs(images.pixels.mean(axis=1) - self.usual)
    """

    keeps_features: ClassVar[bool] = False  # of single images, which are patient data
    reads_features: ClassVar[bool] = True  # it is then left out where a diverged network's features overflow
    weight_in_combined: ClassVar[float] = 0.0  # beside 1 for the method's own score

    def fit(self, train: Representations) -> None:  # noqa: B027 (some scores need none)
        """Sees up to 10,000 training images."""

    @abstractmethod
    def score(self, images: Representations) -> np.ndarray:
        """One number for each image."""
