"""The border of an image, which holds no disease: where it lies, and what it looks like."""

import numpy as np

from trainables.data.checks.guessing import steps
from trainables.data.dataset import ImageSet

CELLS = 16  # along each side of an image
NARROW, WIDE = 1, 2  # cells across the border. Anatomy reaches into the wide one, so only writing is sought there
CORNER = 3  # cells along each side of a corner, where markers stand
RANKS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.98, 1)  # among the cells
ROWS = 96  # about as many of a large image's rows are read
BATCH_PIXELS = 2**22


def border_mask(size: int, width: int) -> np.ndarray:
    """(size, size): True in the four corners, and within `width` cells of an edge."""
    depth = np.minimum(np.arange(size), np.arange(size)[::-1]) * CELLS // size
    return (np.minimum.outer(depth, depth) < width) | (np.maximum.outer(depth, depth) < CORNER)


def border_features(images: ImageSet) -> np.ndarray:
    """(images, features): each cell's looks, and their ranks, which show a marker or a padded side wherever it lies."""
    narrow, wide = _cells(images, NARROW), _cells(images, WIDE)
    step = max(1, BATCH_PIXELS // images.shape[-1] ** 2)
    batches = [_looks(images.take(slice(start, start + step)), narrow, wide) for start in range(0, len(images), step)]
    looks = [np.hstack(parts) for parts in zip(*batches, strict=True)]
    anywhere = np.vstack([np.quantile(cells, RANKS, axis=0) for cells in looks]).T
    return np.hstack([np.vstack(looks).T, anywhere, steps(anywhere)])


def _cells(images: ImageSet, width: int) -> list[np.ndarray]:
    """For each cell of the border, the places of its values in a flattened image."""
    size = images.shape[-1]
    along = np.arange(size) * CELLS // size
    is_read = border_mask(size, width) & (np.arange(size)[:, None] % max(1, size // ROWS) == 0)
    cell_of = np.broadcast_to(np.where(is_read, np.add.outer(CELLS * along, along), -1), images.shape)
    return [np.flatnonzero(cell_of == cell) for cell in np.unique(cell_of[0]) if cell >= 0]


def _looks(batch: np.ndarray, narrow: list[np.ndarray], wide: list[np.ndarray]) -> list[np.ndarray]:
    """Four of (cells, images): the mean, the brightest value, the contrast, and the thin bright strokes of letters."""
    values = batch.reshape(len(batch), -1).T
    cells = [values[places] for places in narrow]
    looks = [[summary(cell, axis=0) for cell in cells] for summary in (np.mean, np.max, np.ptp)]

    def strokes(places: np.ndarray) -> np.ndarray:
        beside = np.maximum(*(values[(places + shift) % len(values)] for shift in (-1, 1)))
        return (np.maximum(values[places], beside) - beside).mean(axis=0)

    return [np.array(one, np.float32) for one in (*looks, list(map(strokes, wide)))]
