"""Blurred or noisy copies of decoded images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.cache import decode
from trainables.data.dataset import ImageSet
from trainables.data.prepared import Part, digest_of
from trainables.seeds import derive


@dataclass(frozen=True)
class Degraded:
    images: ImageSet
    digests: Sequence[str]  # which seed the noise, so that it does not depend on the order of the rows
    blur: float
    noise: float

    def read(self, name: str) -> np.ndarray:
        from scipy.ndimage import gaussian_filter

        picture = np.moveaxis(self.images.take(np.array([int(name)]))[0], 0, 2) / 255
        picture = gaussian_filter(picture, self.blur, axes=(0, 1))
        random = np.random.default_rng(derive("noise", self.digests[int(name)]))
        return np.clip(picture + self.noise / 2 * random.standard_normal(picture.shape), 0, 1)


def degraded(part: Part, blur: float, noise: float) -> Part:
    assert part.pixels
    table = part.table.assign(label="", digest=part.table["digest"] + f" blur {blur} noise {noise}")
    pictures = Degraded(part.images(), list(table["digest"]), blur, noise)
    content = f"{part.pixels.path.name} {digest_of(table['digest'])}"
    decoded = decode(pictures.read, [str(row) for row in range(len(table))], content, part.shape)
    return Part(table.assign(row=np.arange(len(table)), mark=decoded.marks), part.dropped, decoded.pixels)
