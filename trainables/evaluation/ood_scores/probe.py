"""Lets a user's score run the network, without a trace in the one that is trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.methods.randomness import seeded
from trainables.networks import Predictor


class ImagesToLogits(nn.Module):
    """A network of any method, from images in [-1, 1] to logits. A frozen backbone is run too."""

    def __init__(self, net: Predictor) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> Tensor:
        return self.net(self.net.inputs(images)).logits


@dataclass(frozen=True)
class Probe:
    """A trained network. Nothing is computed or copied until a score asks."""

    net: Predictor
    batch_size: int

    def network(self) -> nn.Module:
        """A copy, in evaluation mode and with no gradients yet."""
        self._copy.zero_grad()
        return self._copy.eval().requires_grad_()

    @cached_property
    def _copy(self) -> nn.Module:
        # A layer may hold what it last computed, as spectral norm does. torch refuses to copy that with its graph.
        held = (value for layer in self.net.modules() for value in vars(layer).values() if isinstance(value, Tensor))
        return ImagesToLogits(deepcopy(self.net, {id(value): value.detach() for value in held if not value.is_leaf}))

    def inputs(self, images: ImageSet) -> Tensor:
        return scaled(images.take(slice(None)), self.net.device)

    def batches(self, images: ImageSet) -> list[np.ndarray]:
        """The positions of each batch's images."""
        return np.split(np.arange(len(images)), range(self.batch_size, len(images), self.batch_size))

    @torch.no_grad()
    def logits(self, images: ImageSet) -> np.ndarray:
        inputs = (self._net_inputs(images.subset(rows)) for rows in self.batches(images))
        return np.concatenate([self.net(batch).logits.cpu().numpy() for batch in inputs])

    def _net_inputs(self, images: ImageSet) -> Tensor:
        """A frozen backbone's features come from the cache."""
        encoder = self.net.encoder
        if not encoder:
            return self.inputs(images)
        features = np.hstack(list(encoder.features(images).values()))[:, encoder.backbone.head_columns]
        return self.net.scaling(torch.from_numpy(features).to(self.net.device))

    @contextmanager
    def running(self) -> Iterator[None]:
        """With gradients, and with random draws the same each time, so that a pulled model scores as reported."""
        with torch.enable_grad(), seeded(self.net.device, 0):
            yield
