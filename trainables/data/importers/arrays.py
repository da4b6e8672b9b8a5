"""`.npz` files in MedMNIST's style or with `images` and `labels`, bare `.npy` files, and arrays made by code."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.decoding.pixels import Range, Unreadable, usual_range
from trainables.data.decoding.preprocess import as_images
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.image_names import without_excluded
from trainables.data.importers.multilabel import with_marks
from trainables.data.importers.pairs import Pairs, own_code
from trainables.data.importers.request import Request
from trainables.data.sheets.words import SPLIT_NAMES, tidy
from trainables.errors import InputError, some
from trainables.settings.preprocessing import DIGITS_RANGE
from trainables.settings.references import imported, is_reference
from trainables.settings.sources import DIGITS, SIZE
from trainables.tasks import UNKNOWN

MAX_NPZ_BYTES = 32 * 2**30  # unpacked, since it is read whole. A .npy is mapped, and has no limit


class Arrays:
    """Images that are rows of arrays. An image's name is its row, after its part's name if it has one: `test/17`."""

    def __init__(self, origin: Path | str, parts: Mapping[str, np.ndarray | Pairs], within: Range | None) -> None:
        self.origin = origin
        self.parts = parts
        self.given_range = within
        height = next(iter(parts.values())).shape[1]
        self.size = min(max(height, SIZE["ge"]), SIZE["le"])

    @property
    def extremes(self) -> np.ndarray:
        return np.concatenate([[part.min(), part.max()] for part in self.parts.values()])

    @cached_property
    def within(self) -> Range:
        """One range for the whole file, since a single dark image says nothing about the scale."""
        try:
            return self.given_range or usual_range(self.extremes)
        except Unreadable as error:
            raise InputError(f"Cannot use {self.origin}: {error}.") from None

    def scan(self, names: Sequence[str], tags: Sequence[str] = ()) -> list[dict[str, str]]:
        scale = repr(self.within).encode()
        return [{"digest": hashlib.sha256(scale + self.find(name).tobytes()).hexdigest()[:32]} for name in names]

    def find(self, name: str) -> np.ndarray:
        part, _, row = name.rpartition("/")
        return self.parts[part][int(row)]


def fits(request: Request) -> bool:
    path = request.source.path
    is_file = len(request.paths) == 1 and request.paths[0].suffix.lower() in (".npy", ".npz")
    return is_file or path == DIGITS or is_reference(path)


def read(request: Request) -> Catalog:
    """From a file, from scikit-learn's digits, or from what a user's `MODULE:NAME` returns."""
    source, origin = request.source, request.source.paths[0]
    try:
        if source.path == DIGITS:
            catalog = _catalog(origin, _digits(), DIGITS_RANGE, labelled=True)
        elif is_reference(source.path):
            made = _made_by(origin)
            catalog = _with_patients(_catalog(origin, made, source.pixel_range, request.labelled), made)
        else:
            catalog = _catalog(Path(origin), _load(Path(origin)), source.pixel_range, request.labelled)
    except Unreadable as error:
        raise InputError(f"Cannot use {origin}: {error}.") from None
    return without_excluded(catalog, source)


def _digits() -> dict[str, np.ndarray]:
    from sklearn.datasets import load_digits

    found = load_digits()
    return {"images": found.images, "labels": found.target}


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"images": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_NPZ_BYTES:
                raise Unreadable(f"it unpacks to more than {MAX_NPZ_BYTES >> 30} GiB; store the images as files")
            return {key.lower(): np.asarray(loaded[key]) for key in loaded}
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower() and "pickled" not in str(error):
            raise Unreadable("it needs pickle, which could run code; save plain arrays of numbers or text") from None
        raise Unreadable("it is cut off, a pickle, or no NumPy file; save it again with numpy.savez") from None


def _made_by(reference: str) -> dict[str, Any]:
    """The arrays that a .npz would hold, or (image, label) pairs as a torch `Dataset` has them."""
    make = imported(reference)
    with own_code():
        made = make()
        if isinstance(made, Mapping):
            return {key: np.asarray(array) for key, array in made.items()}
    pairs = Pairs(made, make)
    return {"images": pairs, "labels": pairs.labels}


def _catalog(origin: Path | str, stored: Mapping[str, Any], within: Range | None, labelled: bool) -> Catalog:
    images = {
        part: stored[key] if isinstance(stored[key], Pairs) else as_images(key, stored[key])
        for part, key in _image_keys(stored).items()
    }
    parts = sorted(images)
    names = [f"{part}/{row}".lstrip("/") for part in parts for row in range(len(images[part]))]
    splits = [SPLIT_NAMES.get(name.rpartition("/")[0], "") for name in names]
    catalog = Catalog(table_of(names, split=splits), Arrays(origin, images, within))
    if not labelled:
        return catalog
    counts = {f"{part}_labels".lstrip("_"): len(images[part]) for part in parts}
    labels = {key: _stored_labels(stored, key, count) for key, count in counts.items()}
    if any(map(_has_several, labels.values())):
        return with_marks(catalog, _marks(labels))
    return catalog.assign(label=[tidy(label) for key, array in labels.items() for label in _classes(array, key)])


def _with_patients(catalog: Catalog, made: Mapping[str, np.ndarray]) -> Catalog:
    if "patients" not in made:
        return catalog
    if made["patients"].shape != (len(catalog.table),) or "" not in _image_keys(made):
        raise Unreadable("`patients` needs one entry for each of `images`")
    return catalog.assign(patient=made["patients"].astype(str))


def _image_keys(stored: Mapping[str, np.ndarray]) -> dict[str, str]:
    """The keys of the images, by their parts: MedMNIST's `train_images` is the part `train`, and a lone array is ""."""
    keys = {key.removesuffix("images").rstrip("_"): key for key in stored if key.endswith("images")}
    if named_for_splits := {part: key for part, key in keys.items() if part in SPLIT_NAMES}:
        return named_for_splits
    candidates = ["images"] if "images" in stored else [key for key, array in stored.items() if array.ndim >= 3]
    if len(candidates) != 1:
        raise Unreadable(f"it needs `images` or `train_images`, but holds {some(list(stored)) or 'nothing'}")
    return {"": candidates[0]}


def _stored_labels(stored: Mapping[str, np.ndarray], key: str, count: int) -> np.ndarray:
    """As (images, columns)."""
    if key not in stored:
        raise Unreadable(f"it has no `{key}`. Training needs labels; without them it can only be an OOD set")
    labels = stored[key]
    found = len(labels) if labels.ndim == 2 and labels.shape[1] > 1 else labels.size
    if found != count:
        raise Unreadable(f"`{key}` has {found} labels for {count} images")
    return labels.reshape(count, -1)


def _has_several(labels: np.ndarray) -> bool:
    """Whether its columns are findings. With exactly one 1 in every row, they are classes."""
    return labels.shape[1] > 1 and not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _marks(labels: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A finding's name is the number of its column. Both -1 and NaN are unknown."""
    widths = {array.shape[1] for array in labels.values()}
    if len(widths) > 1:
        raise Unreadable(f"its arrays of labels have {min(widths)} and {max(widths)} columns, where all need the same")
    for key, array in labels.items():
        odd = np.argwhere(~np.isin(array, (1, 0, UNKNOWN)) & ~pd.isna(array))
        if len(odd):
            row, column = odd[0]
            raise Unreadable(
                f"row {row} of `{key}` holds {array[row, column]}, where each finding needs 1, 0, or -1 for unknown"
            )
    marks = np.nan_to_num(np.concatenate(list(labels.values())).astype(np.float32), nan=UNKNOWN)
    return pd.DataFrame(marks).rename(columns=str)


def _classes(labels: np.ndarray, key: str) -> np.ndarray:
    labels = labels.argmax(axis=1) if labels.shape[1] > 1 else labels.ravel()
    if labels.dtype.kind == "f":
        odd = np.flatnonzero(~np.isfinite(labels) | (labels != labels.round()))
        if len(odd):
            raise Unreadable(f"row {odd[0]} of `{key}` is {labels[odd[0]]}, where a whole number or a name is needed")
    return (labels.astype(int) if labels.dtype.kind in "fb" else labels).astype(str)
