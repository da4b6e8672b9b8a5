"""From files, folders and arrays to a row of predictions for each image, a few images at a time."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.cache import workers
from trainables.data.dataset import ImageSet
from trainables.data.decoding.pixels import Unreadable
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import Thresholds
from trainables.inference.image_list import Entry, ImageList, Images
from trainables.inference.manifest import ModelManifest
from trainables.inference.model import Model

log = logging.getLogger(__name__)

CHUNK = 256  # images in memory at once, and only at the model's size
Row = dict[str, Any]


@dataclass(frozen=True)
class Screener:
    """A pulled model that classifies new images, and marks those that a person should look at."""

    model: Model
    manifest: ModelManifest
    thresholds: Thresholds

    def predict(self, images: Images | Iterable[Images]) -> pd.DataFrame:
        """A row for each image. One array is a stack of images, of shape (images, height, width[, 3])."""
        found = ImageList(self.manifest)
        frame = pd.DataFrame(self.rows(images, found))
        for reason, count in found.skipped.items():
            log.warning("Left out %d: %s.", count, reason)
        return frame

    def rows(self, images: Images | Iterable[Images], found: ImageList) -> Iterator[Row]:
        """An image that cannot be read gets a row too, which sends it to review. `found` counts what gets none."""
        if isinstance(images, np.ndarray):
            entries = found.of_stack(images)
        else:
            given = [images] if isinstance(images, str | PathLike | bytes) else images
            entries = (entry for number, one in enumerate(given) for entry in found.of(one, number))

        with ThreadPoolExecutor(min(4, workers())) as pool:
            while chunk := list(islice(entries, CHUNK)):
                yield from self._rows_of(chunk, list(pool.map(_read, chunk)))

    def _rows_of(self, entries: list[Entry], images: list[np.ndarray | Unreadable]) -> Iterator[Row]:
        stand_in = np.zeros(self.model.shape, dtype=np.uint8)
        pixels = np.stack([stand_in if isinstance(image, Unreadable) else image for image in images])
        predictions = self.model.predict(ImageSet.of(pixels))
        table = columns(self.model.classes, predictions)
        reasons = self.thresholds.reasons(predictions.scores)

        for row, (entry, image) in enumerate(zip(entries, images, strict=True)):
            if isinstance(image, Unreadable):
                log.warning("Cannot read %s: %s.", entry.name, image)
                values = dict.fromkeys(table, np.nan) | {"predicted": ""}
                reason = f"unreadable: {image}"
            else:
                values = {name: column[row] for name, column in table.items()}
                reason = reasons[row]
            yield {"image": entry.name, **values, "review": bool(reason), "reason": reason}


def columns(classes: tuple[str, ...], predictions: Predictions) -> dict[str, list[Any]]:
    """The predicted class, each class's probability and each OOD score, by the names that users see."""
    probabilities = predictions.probabilities
    return {
        "predicted": [classes[label] for label in probabilities.argmax(axis=1)],
        **{f"p_{name}": probabilities[:, number].tolist() for number, name in enumerate(classes)},
        **{name: values.tolist() for name, values in predictions.scores.items()},
    }


def _read(entry: Entry) -> np.ndarray | Unreadable:
    try:
        return entry.read()
    except Unreadable as error:
        return Unreadable(str(error))  # without its traceback, which holds the whole image
