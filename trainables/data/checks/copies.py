"""Finds images that are copies of each other, also after they were resized or saved in another format.

Two images are copies if their pixels are the same, or if their thumbnails are nearly the same and far more alike than
either is to other images. A k-d tree finds those pairs, so the cost does not grow with the square of their number.
"""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pandas as pd

from trainables.data.table import ImageTable

SIDE = 16  # of the thumbnails that are compared
BLANK = 0.02  # how near to black or white a blank image is, on a scale of 1
MOST_VALUES = 2**24  # in memory at a time
MOST_DISTANCE = 0.02  # between copies, in 1 − correlation
LEAST_LEAD = 20  # how many times as far the other images must be. Simple pictures are all alike
SAMPLE = 1_000  # images that stand for the others
NEIGHBOURS = 4  # that are looked at for each image. More copies than that are linked through each other
LARGEST_FAMILY = 0.05  # of the sample. More images that are alike are a class, and no copies of one picture
DIRECTIONS = 16  # principal components in which the tree searches
ROUGHNESS = 4  # the tree may skip what is not this much nearer than what it has found, which keeps it quick


def picture_numbers(*tables: ImageTable) -> np.ndarray:
    """For the rows of these tables in turn, a number that an image shares with its copies. A blank image has none."""
    thumbnails = np.concatenate([thumbnails_of(table) for table in tables])
    rows = pd.concat([table.rows[["digest", "mark", "brightness"]] for table in tables], ignore_index=True)
    has_contrast = np.linalg.norm(thumbnails, axis=1) > 0
    # Any archive has images that are all black or all white, and they are nobody's.
    rows = rows.loc[has_contrast | rows["brightness"].between(BLANK, 1 - BLANK), ["digest", "mark"]]
    distinct = rows.index[~rows["mark"].duplicated() & has_contrast[rows.index]].to_numpy()
    links = [distinct[_near_pairs(thumbnails[distinct])], *(pairs_of_equals(rows[column]) for column in rows)]
    return linked(len(thumbnails), np.concatenate(links))


def originals_of(other: ImageTable, data: ImageTable) -> pd.DataFrame:
    """For each row of `other` that is a copy of one of the data: its `image`, and the `original`'s row."""
    numbers = picture_numbers(data, other)
    originals = (
        data.rows[["image", "split", "brightness"]]
        .rename(columns={"image": "original"})
        .set_axis(numbers[: len(data.rows)])
    )
    # An original that was trained on comes first, and so is the one that is named.
    originals = originals.sort_values("split", key=lambda splits: splits == "test", kind="stable")
    copies = other.rows[["image"]].assign(picture=numbers[len(data.rows) :])
    return copies.join(originals[~originals.index.duplicated()], on="picture", how="inner")


def pairs_of_equals(values: pd.Series) -> np.ndarray:
    """(rows, 2): the index of each row, and that of the first row with its value."""
    places = pd.Series(values.index, values.index)
    return np.column_stack([places, places.groupby(values).transform("first")])


def linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` things, a number that it shares with all to which these pairs lead from it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), pairs.astype(int).T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def thumbnails_of(table: ImageTable) -> np.ndarray:
    side = table.shape[1]
    shrink = np.kron(np.eye(SIDE), np.ones(side)).reshape(SIDE, side, SIDE).mean(axis=2, dtype=np.float32)  # by area
    small = np.concatenate([shrink @ block @ shrink.T for block in grey_blocks(table, MOST_VALUES // side**2)])
    return normalised(small.reshape(len(small), SIDE**2))


def grey_blocks(table: ImageTable, most: int) -> Iterator[np.ndarray]:
    """Its images, up to `most` at a time. Their file is mapped anew for each block, so what has been read is let go."""
    assert table.pixels
    for rows in np.array_split(table.rows["row"].to_numpy(), 1 + len(table.rows) // most):
        yield copy(table.pixels)[rows].mean(axis=1, dtype=np.float32)


def normalised(small: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that the product of two is their correlation. A flat image's is 0."""
    small -= small.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(small, axis=-1, keepdims=True)
    return np.where(lengths > 1, small / lengths.clip(min=1), 0)


class ThumbnailSearch:
    """A k-d tree of thumbnails, and a sample that stands for them."""

    def __init__(self, thumbnails: np.ndarray) -> None:
        from scipy.spatial import KDTree

        # Sorted by content, so that the sample does not depend on the order of the rows.
        self.sample = thumbnails[np.argsort(thumbnails[:, 0], kind="stable")[:: -(-len(thumbnails) // SAMPLE)]]
        self.directions = np.linalg.svd(self.sample - self.sample.mean(axis=0), full_matrices=False)[2][:DIRECTIONS]
        self.tree = KDTree(thumbnails @ self.directions.T)  # whose points are no further apart than the thumbnails

    def nearest(self, thumbnails: np.ndarray, count: int) -> np.ndarray:
        """The places of those that may be copies of each. Where there are fewer, a place is past the end."""
        points = thumbnails @ self.directions.T
        return self.tree.query(points, count, eps=ROUGHNESS, distance_upper_bound=np.sqrt(2 * MOST_DISTANCE))[1]


def _near_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """(pairs, 2): the places of the thumbnails that are near copies."""
    if len(thumbnails) <= 2 * NEIGHBOURS:  # then nothing tells how alike different images are
        return np.empty((0, 2), dtype=int)
    search = ThumbnailSearch(thumbnails)
    nearest, sample = search.nearest(thumbnails, NEIGHBOURS + 1), search.sample

    one, column = np.nonzero((nearest < len(thumbnails)) & (nearest != np.arange(len(thumbnails))[:, None]))
    pairs = np.column_stack([one, nearest[one, column]])
    found, family = [], max(NEIGHBOURS + 1, int(LARGEST_FAMILY * len(sample)))
    for block in np.array_split(pairs, 1 + len(pairs) * len(sample) // MOST_VALUES):
        first, second = thumbnails[block[:, 0]], thumbnails[block[:, 1]]
        distance = 1 - (first * second).sum(axis=1)
        # The other images begin after the nearest few, or after a larger family of copies that lies apart as a whole.
        others = np.sort(1 - first @ sample.T, axis=1)[:, NEIGHBOURS + 1 : family + 1]
        within = np.maximum(distance[:, None], np.insert(others[:, :-1], 0, 0, axis=1))
        lies_apart = (within <= MOST_DISTANCE) & (LEAST_LEAD * within.clip(min=1e-5) < others)
        found.append(block[lies_apart.any(axis=1)])
    return np.concatenate(found)
