"""Images as the scores of bare pixels see them."""

import numpy as np

from trainables.data.dataset import ImageSet

SIZE = 32  # px, to which larger images are shrunk
BLANK_LEVELS = 2  # of 255, which compression may leave in an image of one colour


def flat(images: ImageSet) -> np.ndarray:
    """(images, pixels) in [0, 1]."""
    size = images.shape[-1]
    if size <= SIZE:
        return images.take(slice(None)).reshape(len(images), -1) / 255
    weights, step = _shrinking(size), max(1, 2**20 // size**2)
    batches = (images.take(slice(start, start + step)) for start in range(0, len(images), step))
    shrunk = np.concatenate([np.rint(weights @ batch.astype(np.float32) @ weights.T) for batch in batches])
    return shrunk.reshape(len(images), -1).astype(np.float64) / 255


def _shrinking(size: int) -> np.ndarray:
    """(SIZE, size): the bilinear filter along one side as a matrix, which shrinks a whole batch at once."""
    distances = (np.arange(size) + 0.5) * SIZE / size - (np.arange(SIZE)[:, None] + 0.5)  # in the new pixels
    weights = (1 - np.abs(distances)).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blank(images: np.ndarray) -> np.ndarray:
    """Which of these (images, channels, height, width) bytes are of one colour throughout."""
    return (np.ptp(images.reshape(*images.shape[:2], -1), axis=2) <= BLANK_LEVELS).all(axis=1)
