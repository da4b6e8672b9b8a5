"""From files, folders and arrays to a row of predictions for each image, a few images at a time."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.cache import workers
from trainables.data.dataset import ImageSet
from trainables.data.decoding.pixels import Unreadable
from trainables.errors import InputError
from trainables.evaluation.ood_scores.pixels import blank
from trainables.evaluation.predictions import Predictions
from trainables.inference.image_list import ImageList, Images, ListedImage
from trainables.inference.manifest import ModelManifest
from trainables.inference.model import Model
from trainables.inference.policy import Policy

log = logging.getLogger(__name__)

CHUNK = 256  # images in memory at once, and only at the model's size
Row = dict[str, Any]


@dataclass(frozen=True)
class Screener:
    """A pulled model that classifies new images, and marks those that a person should look at."""

    model: Model
    manifest: ModelManifest
    policy: Policy

    def __repr__(self) -> str:
        return f"<jemsweep model {self.manifest.sweep}/{self.manifest.model}: {self.manifest.name}>"

    def predict(self, images: Images | Iterable[Images]) -> pd.DataFrame:
        """A row for each image. One array is a stack of images, of shape (images, height, width[, 3])."""
        found = ImageList(self.manifest)
        frame = pd.DataFrame(self.rows(images, found))
        for reason, count in found.skipped.items():
            log.warning("Left out %d: %s.", count, reason)
        return frame

    def pixels(self, image: Images) -> np.ndarray:
        """A file as the model takes it, and as its ONNX file does: uint8, of shape (images, channels, size, size)."""
        try:
            return np.stack([entry.read() for entry in ImageList(self.manifest).of(image, 0)])
        except Unreadable as error:
            raise InputError(f"Cannot read the image: {error}.") from None

    def rows(self, images: Images | Iterable[Images], found: ImageList) -> Iterator[Row]:
        """An image that cannot be read gets a row too, which sends it to review. `found` counts what gets none."""
        entries = found.of_all(images)
        if self.policy.unpromised:
            log.warning("%s", self.policy.unpromised)
        with ThreadPoolExecutor(min(4, workers())) as pool:
            while chunk := list(islice(entries, CHUNK)):
                yield from self._rows_of(chunk, list(pool.map(_read, chunk)))

    def _rows_of(self, entries: list[ListedImage], images: list[np.ndarray | Unreadable]) -> Iterator[Row]:
        stand_in = np.zeros(self.model.shape, dtype=np.uint8)
        pixels = np.stack([stand_in if isinstance(image, Unreadable) else image for image in images])
        predictions = self.policy.shown(self.model.predict(ImageSet.of(pixels)))
        flags = np.stack([predictions.flags["foreign"] | blank(pixels), predictions.flags["unsure"]], axis=1)
        table = columns(self.model, self.policy, predictions)
        if self.model.task.multilabel:
            table["unsure_of"] = listed(self.model.classes, self.policy.thresholds.unsure_of(predictions))
        reasons = listed(("foreign", "unsure"), flags, ", ")
        table |= {"review": [bool(reason) for reason in reasons], "reason": reasons}
        empty = {name: "" if isinstance(column[0], str) else np.nan for name, column in table.items()}

        for entry, image, values in zip(entries, images, zip(*table.values(), strict=True), strict=True):
            if isinstance(image, Unreadable):
                log.warning("Cannot read %s: %s.", entry.name, image)
                yield {"image": entry.name, **empty, "review": True, "reason": f"unreadable: {image}"}
            else:
                yield {"image": entry.name} | dict(zip(table, values, strict=True))


def columns(model: Model, policy: Policy, predictions: Predictions) -> dict[str, list[Any]]:
    """What is called, each class's probability and each OOD score, by the names that users see."""
    probabilities = model.task.probabilities(predictions.log_probabilities)
    return {
        "predicted": listed(model.classes, policy.called(probabilities, model.task)),
        **{f"p_{name}": probabilities[:, number].tolist() for number, name in enumerate(model.classes)},
        **{name: values.tolist() for name, values in predictions.scores.items()},
    }


def listed(names: tuple[str, ...], marked: np.ndarray, separator: str = "|") -> list[str]:
    """For each image, the names that are marked. Classes are joined as ChestX-ray14 joins them."""
    return [separator.join(compress(names, marks)) for marks in marked.tolist()]


def _read(entry: ListedImage) -> np.ndarray | Unreadable:
    try:
        return entry.read()
    except Unreadable as error:
        return Unreadable(str(error))  # without its traceback, which holds the whole image
