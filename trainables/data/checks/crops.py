"""Finds a picture that one set has whole and another has cut to a square about its centre, as MedMNIST's are.

The whole one may have been squeezed since, so every likely share of its width, and of its height, is tried.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from trainables.data.checks import copies
from trainables.data.checks.copies import MOST_DISTANCE, MOST_VALUES, NEIGHBOURS, SIDE
from trainables.data.table import ImageTable

SHARES = 0.96 ** np.arange(1, 28)  # of a side, down to a third
LEAST_LEAD = 10  # less than other copies need, since the true share lies between two of those


def cropped_pairs(wholes: Sequence[ImageTable], crops: Sequence[ImageTable]) -> np.ndarray:
    """(pairs, 2): a place among the rows of `wholes` in turn, and the place among `crops` of that picture's middle."""
    known = np.concatenate([copies.thumbnails_of(table) for table in crops])
    pairs = [np.empty((0, 2), dtype=int)]
    if len(known) <= 2 * NEIGHBOURS:  # then nothing tells how alike different images are
        return pairs[0]
    search, first = copies.ThumbnailSearch(known), 0
    for middles in _middles(wholes):
        tried = middles.reshape(-1, SIDE**2)
        nearest = search.nearest(tried, 1)
        near = np.flatnonzero(nearest < len(known))
        distance = 1 - (tried[near] * known[nearest[near]]).sum(axis=1)
        near, distance = near[distance <= MOST_DISTANCE], distance[distance <= MOST_DISTANCE]
        others = np.partition(1 - tried[near] @ search.sample.T, NEIGHBOURS + 1, axis=1)[:, NEIGHBOURS + 1]
        found = near[LEAST_LEAD * distance.clip(min=1e-5) < others]
        pairs.append(np.column_stack([first + found // middles.shape[1], nearest[found]]))
        first += len(middles)
    return np.concatenate(pairs)


def _middles(tables: Sequence[ImageTable]) -> Iterator[np.ndarray]:
    """Blocks of (images, ways to crop, thumbnail)."""
    for table in tables:
        side = table.shape[1]
        whole, parts = _shrinking(side, 1.0), np.concatenate([_shrinking(side, share) for share in SHARES])
        for block in copies.grey_blocks(table, MOST_VALUES // max(side**2, 2 * len(SHARES) * copies.SAMPLE)):
            narrower = (whole @ block @ parts.T).reshape(len(block), SIDE, len(SHARES), SIDE).swapaxes(1, 2)
            lower = (parts @ (block @ whole.T)).reshape(narrower.shape)
            yield copies.normalised(np.concatenate([narrower, lower], axis=1).reshape(len(block), -1, SIDE**2))


def _shrinking(side: int, share: float) -> np.ndarray:
    """(SIDE, side): the weights that shrink this share of a side, about its centre, by area."""
    edges, pixels = side / 2 + np.linspace(-0.5, 0.5, SIDE + 1)[:, None] * side * share, np.arange(side)
    overlaps = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(min=0)
    return (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)
