"""From files, folders and arrays to a row of predictions for each image, a few images at a time."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.cache import workers
from trainables.data.dataset import ImageSet
from trainables.data.decoding.pixels import Range, Unreadable, fitted, read_picture
from trainables.data.files import is_image, walk
from trainables.data.formats import arrays, read_catalog, sheets
from trainables.errors import InputError
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import Thresholds
from trainables.inference.model import Model
from trainables.settings.sources import Source

log = logging.getLogger(__name__)

CHUNK = 256  # images in memory at once, and only at the model's size

Images = str | PathLike[str] | bytes | np.ndarray  # a file or folder, a file's content, or one image's values
Named = tuple[str, "partial[np.ndarray]"]  # with what reads it


@dataclass(frozen=True)
class Screener:
    """A pulled model, ready for new images."""

    model: Model
    thresholds: Thresholds
    pixel_range: Range | None = None

    def predict(self, images: Images | Iterable[Images]) -> Any:
        """A pandas frame with a row for each image. One array is a stack of images, (images, height, width[, 3])."""
        import pandas as pd

        return pd.DataFrame(self.rows([images] if isinstance(images, str | PathLike | bytes) else images))

    def rows(self, images: Iterable[Images]) -> Iterator[dict[str, Any]]:
        """An image that cannot be read gets a row too, which sends it to review."""
        named = (one for number, given in enumerate(images) for one in self._named(given, number))
        blank = dict.fromkeys(columns(self.model.classes, self._predicted([self._black])), np.nan) | {"predicted": ""}
        with ThreadPoolExecutor(min(4, workers())) as pool:
            while chunk := list(islice(named, CHUNK)):
                pixels = list(pool.map(self._decoded, chunk))
                predictions = self._predicted([self._black if isinstance(one, str) else one for one in pixels])
                figures, reasons = columns(self.model.classes, predictions), self.thresholds.reasons(predictions.scores)
                for row, ((name, _), one) in enumerate(zip(chunk, pixels, strict=True)):
                    if isinstance(one, str):
                        log.warning("Cannot read %s: %s.", name, one)
                        yield {"image": name, **blank, "review": True, "reason": f"unreadable: {one}"}
                    else:
                        own = {column: values[row] for column, values in figures.items()}
                        yield {"image": name, **own, "review": bool(reasons[row]), "reason": reasons[row]}

    @property
    def _black(self) -> np.ndarray:
        return np.zeros(self.model.shape, dtype=np.uint8)

    def _predicted(self, pixels: list[np.ndarray]) -> Predictions:
        return self.model.predict(ImageSet.of(np.stack(pixels)))

    def _decoded(self, named: Named) -> np.ndarray | str:
        """Or why it cannot be."""
        channels, size, _ = self.model.shape
        try:
            return fitted(named[1](), size, channels)
        except Unreadable as error:
            return str(error)

    def _named(self, given: Images, number: int) -> Iterator[Named]:
        if isinstance(given, np.ndarray):
            yield str(number), partial(arrays.picture_of, given, self.pixel_range)
        elif isinstance(given, bytes):
            yield str(number), partial(read_picture, BytesIO(given), self.pixel_range)
        elif (path := Path(given)).is_dir():
            found = (path / name for name in walk(path) if is_image(path / name))
            yield from ((str(file), partial(read_picture, file, self.pixel_range)) for file in found)
        elif path.suffix.lower() in (".npy", ".npz", *sheets.SUFFIXES):
            try:
                catalog = read_catalog(Source(path=str(path), pixel_range=self.pixel_range), labelled=False)
            except InputError as error:
                yield str(path), partial(_refuse, str(error).rstrip("."))
            else:
                yield from ((f"{path}:{name}", partial(catalog.pictures.read, name)) for name in catalog.table["image"])
        else:
            yield str(path), partial(read_picture, path, self.pixel_range)


def columns(classes: tuple[str, ...], predictions: Predictions) -> dict[str, list[Any]]:
    p = predictions.probabilities
    return {
        "predicted": [classes[label] for label in p.argmax(axis=1)],
        **{f"p_{name}": p[:, number].tolist() for number, name in enumerate(classes)},
        **{name: values.tolist() for name, values in predictions.scores.items()},
    }


def _refuse(why: str) -> np.ndarray:
    raise Unreadable(why)
