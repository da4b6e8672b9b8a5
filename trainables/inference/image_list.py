"""What a user hands to `predict`, as a list of single images. Each file gets an entry, or is counted with a reason."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np

from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.preprocess import Stored, for_stack, pixels_of
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.files import is_image, walk
from trainables.data.new_sets import catalog_for_model
from trainables.data.sheets.reader import is_sheet
from trainables.errors import InputError
from trainables.inference.manifest import ModelManifest
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Source

log = logging.getLogger(__name__)

Images = str | PathLike[str] | bytes | np.ndarray  # a file or folder, a file's content, or one image's values


@dataclass(frozen=True)
class ListedImage:
    """One image, not yet read."""

    name: str
    read: Callable[[], np.ndarray]  # as the model takes it. Raises `Unreadable`


@dataclass
class ImageList:
    """Finds the images in files, folders, sheets and arrays, for one model and one call."""

    manifest: ModelManifest
    skipped: Counter[str] = field(default_factory=Counter)  # the files that are no entry, by the reason

    def of_all(self, images: Images | Iterable[Images]) -> Iterator[ListedImage]:
        """One array is a stack of images."""
        if isinstance(images, np.ndarray):
            return self._of_stack(images)
        given = [images] if isinstance(images, str | PathLike | bytes) else images
        return (entry for number, one in enumerate(given) for entry in self.of(one, number))

    def _of_stack(self, stack: np.ndarray) -> Iterator[ListedImage]:
        """An array of images is read as the same array in a file would be: with one range for all."""
        preprocessing = self.manifest.preprocessing
        with suppress(Unreadable, TypeError, ValueError):  # then each image says for itself what is wrong
            preprocessing = for_stack(preprocessing, np.array([stack.min(), stack.max()]))
        for number, image in enumerate(stack):
            yield self._entry(str(number), image, preprocessing)

    def of(self, given: Images, number: int) -> Iterator[ListedImage]:
        """`number` names an image that has no path."""
        if isinstance(given, np.ndarray | bytes):
            yield self._entry(str(number), BytesIO(given) if isinstance(given, bytes) else given)
            return
        path = Path(given)
        if path.is_dir():
            yield from self._of_folder(path)
        elif path.suffix.lower() in (".npy", ".npz") or is_sheet(path):
            yield from self._of_set(path)
        else:
            yield self._entry(str(path), path)

    def _of_folder(self, folder: Path) -> Iterator[ListedImage]:
        for name in walk(folder):
            if is_image(folder / name):
                yield self._entry(str(folder / name), folder / name)
            else:
                self.skipped["not an image file"] += 1

    def _of_set(self, path: Path) -> Iterator[ListedImage]:
        preprocessing = self.manifest.preprocessing
        source = Source(path=str(path), columns=self.manifest.data.columns, views="all")
        try:
            catalog = catalog_for_model(source, preprocessing, labelled=False)
        except InputError as error:
            yield ListedImage(str(path), partial(_refuse, str(error).rstrip(".")))
            return

        self.skipped += catalog.dropped
        if isinstance(catalog.pictures, Arrays):
            preprocessing = replace(preprocessing, pixel_range=catalog.pictures.within)
        for name in catalog.table["image"]:
            try:
                yield self._entry(f"{path}:{name}", catalog.pictures.find(name), preprocessing)
            except Unreadable as error:
                yield ListedImage(f"{path}:{name}", partial(_refuse, str(error)))

    def _entry(self, name: str, image: Stored, preprocessing: Preprocessing | None = None) -> ListedImage:
        return ListedImage(name, partial(pixels_of, image, preprocessing or self.manifest.preprocessing))


def _refuse(why: str) -> np.ndarray:
    raise Unreadable(why)
