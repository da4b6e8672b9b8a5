"""The border of an image, which holds no disease: where it lies, and what it looks like."""

import numpy as np

from trainables.data.dataset import ImageSet

CELLS = 16  # along each side of an image
CORNER = 3  # cells along each side of a corner, where markers and burnt-in text stand
BATCH_PIXELS = 2**22


def border_mask(size: int, width: int = 1) -> np.ndarray:
    """(size, size): True in the four corners, and within `width` cells of an edge."""
    depth = np.minimum(np.arange(size), np.arange(size)[::-1]) * CELLS // size
    return (np.minimum.outer(depth, depth) < width) | (np.maximum.outer(depth, depth) < CORNER)


def border_looks(images: ImageSet) -> np.ndarray:
    """(images, 3, cells): the mean, the brightest value and the contrast of each cell of the border."""
    channels, size, _ = images.shape
    cell_along = np.arange(size) * CELLS // size
    places = np.flatnonzero(np.broadcast_to(border_mask(size), images.shape))
    cell_of = np.tile(np.add.outer(CELLS * cell_along, cell_along).ravel(), channels)[places]
    places = places[np.argsort(cell_of, kind="stable")]
    _, starts, counts = np.unique(np.sort(cell_of), return_index=True, return_counts=True)

    def looks(batch: np.ndarray) -> np.ndarray:
        values = batch.reshape(len(batch), -1).T[places]
        cells = np.split(values, starts[1:])
        total, high, low = (np.array([summary(cell, axis=0) for cell in cells]) for summary in (np.sum, np.max, np.min))
        return np.stack([total.T / counts, high.T, (high - low).T], axis=1, dtype=np.float32)

    step = max(1, BATCH_PIXELS // size**2)
    return np.concatenate([looks(images.take(slice(start, start + step))) for start in range(0, len(images), step)])
