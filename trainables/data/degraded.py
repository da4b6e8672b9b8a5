"""OOD sets that are blurred or noisy copies of decoded images."""

import numpy as np

from trainables.data.cache import decode
from trainables.data.part import Part, digest_of
from trainables.seeds import derive
from trainables.settings.sources import Ood


def degraded_copy(data: Part, source: Ood, seed: int) -> Part:
    """Of the data's validation and test images, each in its own split. No training image is copied."""
    table = data.table[data.table["split"] != "train"]
    if source.limit:
        shuffled = table.sample(frac=1, random_state=seed % 2**32)
        table = shuffled.groupby("split").head(source.limit // 2)
    return degraded(Part(table.sort_index(), {}, data.pixels), source)


def degraded(part: Part, source: Ood) -> Part:
    """The same images, blurred and made noisy as the source asks."""
    if not (source.blur or source.noise):
        return part
    from scipy.ndimage import gaussian_filter

    assert part.pixels
    images = part.images()
    digests = list(part.table["digest"] + f" blur {source.blur} noise {source.noise}")

    def read(name: str) -> np.ndarray:
        row = int(name)
        picture = np.moveaxis(images.take(np.array([row]))[0], 0, 2) / 255
        picture = gaussian_filter(picture, source.blur, axes=(0, 1))
        # Seeded by the image, so that its noise does not depend on the order of the rows.
        noise = np.random.default_rng(derive("noise", digests[row])).standard_normal(picture.shape)
        return np.clip(picture + source.noise / 2 * noise, 0, 1)  # halved, from [-1, 1] to [0, 1]

    rows = np.arange(len(digests))
    decoded = decode(read, [str(row) for row in rows], f"{part.pixels.path.name} {digest_of(digests)}", part.shape)
    table = part.table.assign(label="", digest=digests, row=rows, mark=decoded.marks)
    return Part(table, part.dropped, decoded.pixels)
