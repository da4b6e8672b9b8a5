"""What a user hands to `predict`, as a list of single images. Each file gets an entry, or is counted with a reason."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np

from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.preprocess import Stored, for_stack, pixels_of
from trainables.data.decoding.read import changed_since_first_reading
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.files import is_image, walk
from trainables.data.new_sets import catalog_for_model
from trainables.data.sheets.reader import is_sheet
from trainables.errors import InputError
from trainables.inference.manifest import ModelManifest
from trainables.settings.preprocessing import FIRST_READING, Preprocessing
from trainables.settings.sources import Source

log = logging.getLogger(__name__)

Images = str | PathLike[str] | bytes | np.ndarray  # a file or folder, a file's content, or one image's values

NO_RANGE = (
    "This model's sweep is of an earlier release, which did not record the pixel range of its training arrays. "
    "So the range of these images is guessed. If they are not on the usual scales (0 to 1, 255, 4095 or 65535), or are "
    "dark, the predictions may be wrong: run the sweep's command again and pull anew, or pass 8-bit images."
)
READ_DIFFERENTLY = (
    "This model's sweep is of an earlier release, which read some files like these to other pixels. "
    "If it was trained on such files, train it anew."
)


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
    _warned: set[str] = field(default_factory=set)

    def of_stack(self, stack: np.ndarray) -> Iterator[ListedImage]:
        """An array of images is read as the same array in a file would be: with one range for all."""
        preprocessing = self.manifest.known_preprocessing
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
        preprocessing = self.manifest.known_preprocessing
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
        preprocessing = preprocessing or self.manifest.known_preprocessing
        if isinstance(image, np.ndarray) and image.dtype != np.uint8 and self.manifest.lacks_detected_range:
            self._warn_once(NO_RANGE)
        if isinstance(image, Path) and preprocessing.reading == FIRST_READING and READ_DIFFERENTLY not in self._warned:
            with suppress(OSError, Unreadable):
                if changed_since_first_reading(image, preprocessing.pixel_range):
                    self._warn_once(READ_DIFFERENTLY)
        return ListedImage(name, partial(pixels_of, image, preprocessing))

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)


def _refuse(why: str) -> np.ndarray:
    raise Unreadable(why)
