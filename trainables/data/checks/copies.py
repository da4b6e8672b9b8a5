"""Finds the images that one set has copied from another, also after they were resized or saved in another format."""

import numpy as np
import pandas as pd

from trainables.data.table import ImageTable

SIDE = 16  # of the thumbnails that are compared
MOST_COMPARED = 5_000  # of a set's images. All of them are checked for exact copies
MOST_VALUES = 2**24  # in memory at a time
LEAST_CORRELATION = 0.995
LEAST_LEAD = 20  # how many times further, in 1 − correlation, the best match among the other images must be


def copies(other: ImageTable, data: ImageTable) -> pd.DataFrame:
    """For each copy in `other`, its `image`, and the `original` in the data with its `split`."""
    # An original that was trained on comes first, and so is the one that is named.
    originals = data.rows.sort_values("split", key=lambda split: split == "test", kind="stable")
    table = other.rows[other.rows["brightness"].between(0, 1, inclusive="neither")]  # any archive has blank images
    places = pd.Series(-1, table.index)
    for column in ("digest", "mark"):
        firsts = pd.Series(range(len(originals)), originals[column].to_numpy())
        firsts = firsts[~firsts.index.duplicated()]
        places = places.where(places >= 0, table[column].map(firsts).fillna(-1).astype(int))

    others = table[places < 0]
    others = others.sample(min(len(others), MOST_COMPARED), random_state=0)
    distinct = np.flatnonzero(~originals["mark"].duplicated())
    if len(others) and len(distinct) > 2 and data.shape[1] >= SIDE:
        nearest = _near_copies(_thumbnails(other, others), _thumbnails(data, originals.iloc[distinct]))
        places[others.index] = np.where(nearest >= 0, distinct[nearest], -1)

    found = originals.iloc[places[places >= 0]]
    columns = {"image": table["image"][places >= 0], "original": found["image"], "split": found["split"]}
    return pd.DataFrame({name: list(cells) for name, cells in columns.items()}, dtype=str)


def _thumbnails(other: ImageTable, rows: pd.DataFrame) -> np.ndarray:
    """Centred and of length 1, so that the product of two is their correlation."""
    assert other.pixels
    widths = np.diff(np.linspace(0, other.shape[1], SIDE + 1).astype(int))  # of the pixels that each cell averages
    shrink = np.repeat(np.diag(1 / widths), widths, axis=1).astype(np.float32)
    blocks = np.array_split(rows["row"].to_numpy(), 1 + len(rows) * other.shape[1] ** 2 // MOST_VALUES)
    small = np.concatenate([shrink @ other.pixels[block].mean(axis=1, dtype=np.float32) @ shrink.T for block in blocks])
    small = small.reshape(len(rows), -1)
    small -= small.mean(axis=1, keepdims=True)
    return small / np.linalg.norm(small, axis=1, keepdims=True).clip(min=1)


def _near_copies(thumbnails: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """The number of each thumbnail's original, or -1. Simple pictures are all alike, so a match must also stand out."""
    found = []
    for block in np.array_split(thumbnails, 1 + len(thumbnails) * len(originals) // MOST_VALUES):
        distances = 1 - block @ originals.T
        best, second = np.partition(distances, 1, axis=1)[:, :2].T
        is_copy = (best <= 1 - LEAST_CORRELATION) & (second > LEAST_LEAD * best.clip(min=1e-5))
        found.append(np.where(is_copy, distances.argmin(axis=1), -1))
    return np.concatenate(found)
