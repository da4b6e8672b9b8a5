"""A wholly frozen backbone. It turns images into features once, and keeps them in the cache beside their pixels."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, PixelFile, Stacked
from trainables.errors import JemsweepError
from trainables.networks.backbones.architecture import ARCHITECTURE, Backbone
from trainables.networks.backbones.body import BackboneBody
from trainables.networks.taps import body_taps, tapped
from trainables.private_files import private_file
from trainables.settings import Network

BATCH_PIXELS = 2**19  # height × width × images, at the backbone's input size


class Extractor(nn.Module):
    """A backbone with its normalisation: from images in [-1, 1] to features."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        channels = len(backbone.architecture.mean)
        self.mean, self.std = nn.Buffer(torch.zeros(channels, 1, 1)), nn.Buffer(torch.ones(channels, 1, 1))
        self.body = BackboneBody(backbone.architecture, backbone.size)
        self.head_columns = backbone.head_columns

    def forward(self, images: Tensor) -> Tensor:
        """What the head reads."""
        return self.side_by_side(images)[:, self.head_columns]

    def side_by_side(self, images: Tensor) -> Tensor:
        """The features of all taps, from the earliest to the last."""
        with tapped(body_taps(self.body)) as features:
            self.body(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        return torch.cat(list(features.values()), dim=1)


class Encoder:
    """Gives a frozen backbone's features. The backbone is built only for images that the cache lacks."""

    def __init__(self, network: Network, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self.backbone = Backbone.of(network, weights)
        self.weights = weights
        self.device = device
        self.widths = self.backbone.architecture.widths

    def __deepcopy__(self, _: Any) -> Self:
        return self  # nothing in it is trained, so copies of a model share it

    @cached_property
    def extractor(self) -> Extractor:
        architecture = self.backbone.architecture
        if architecture.digest_of(self.weights) != architecture.digest:
            raise JemsweepError(f"The weights of the backbone {self.backbone.name} are altered: their hash differs.")
        with torch.random.fork_rng([]):  # its first weights are random, and must not move a trial's draws
            extractor = Extractor(self.backbone)
        extractor.load_state_dict({name: tensor for name, tensor in self.weights.items() if name != ARCHITECTURE})
        extractor.requires_grad_(False).eval()
        return extractor.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: ImageSet) -> dict[str, np.ndarray]:
        """Each tap's (images, width) features. Those that the cache lacks are computed, and not kept."""
        if isinstance(images.pixels, PixelFile) and self.file_for(images.pixels).exists():
            return self._by_tap(self._mapped(images.pixels)[images.rows])
        return self._by_tap(np.concatenate(list(self._computed(images))))

    def for_head(self, pixels: np.ndarray | PixelFile | Stacked) -> np.ndarray:
        """What a head reads, for every row of these pixels. Those of a file are cached."""
        if isinstance(pixels, Stacked):
            return Stacked(tuple(map(self.for_head, pixels.parts)))  # type: ignore[return-value]
        if isinstance(pixels, np.ndarray):
            return np.concatenate(list(self._computed(ImageSet.of(pixels))))[:, self.backbone.head_columns]
        for _ in self.caching(pixels):
            pass
        return self._mapped(pixels)[:, self.backbone.head_columns]

    def file_for(self, pixels: PixelFile) -> Path:
        name = f"{pixels.path.stem}-{self.backbone.architecture.digest}-{self.backbone.size}.features"
        return pixels.path.with_name(name)

    def caching(self, pixels: PixelFile) -> Iterator[int]:
        """Fills the cache, and yields how many images are done. An interrupted run goes on where it stopped."""
        from filelock import FileLock  # here, so that training steps need nothing but torch

        file = self.file_for(pixels)
        partial, row_bytes = file.with_suffix(".partial"), 4 * sum(self.widths.values())
        if file.exists():
            return
        with FileLock(file.with_suffix(".lock")):
            if file.exists():  # another trial has just made it
                return
            with private_file(partial).open("ab") as output:
                done = output.tell() // row_bytes // self._batch_size * self._batch_size
                output.truncate(done * row_bytes)
                rows = np.arange(done, pixels.shape[0])
                for batch in self._computed(ImageSet(pixels, rows, rows, rows, rows)):
                    output.write(batch.tobytes())
                    done += len(batch)
                    yield done
            partial.replace(file)

    @property
    def _batch_size(self) -> int:
        return max(1, BATCH_PIXELS // self.backbone.size**2)

    def _computed(self, images: ImageSet) -> Iterator[np.ndarray]:
        """Batches in which the features of all taps lie side by side."""
        for start in range(0, len(images), self._batch_size):
            batch = scaled(images.take(slice(start, start + self._batch_size)), self.device)
            with torch.no_grad():
                features = self.extractor.side_by_side(batch)
            yield features.cpu().numpy()

    def _mapped(self, pixels: PixelFile) -> np.ndarray:
        shape = pixels.shape[0], sum(self.widths.values())
        return np.asarray(np.memmap(self.file_for(pixels), dtype=np.float32, mode="r", shape=shape))

    def _by_tap(self, side_by_side: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum(list(self.widths.values()))
        return dict(zip(self.widths, np.split(side_by_side, ends[:-1], axis=1), strict=True))
