"""A pulled model as the commands and the Python interface use it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.export.model_data import ModelData
from orchestrator.export.other_sets import OtherSets
from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirror
from trainables.data.dataset import ImageSet
from trainables.errors import InputError, some
from trainables.evaluation.review import Review
from trainables.inference.image_list import ImageList
from trainables.inference.manifest import read_manifest
from trainables.inference.model import Model
from trainables.inference.policy import Options, Policy
from trainables.inference.predict import Screener
from trainables.migrations.models import caveat

log = logging.getLogger(__name__)


class PulledModel:
    """The model in a pulled folder, with its manifest and a way to the data that it is scored on."""

    def __init__(
        self, folder: Path, allow_code: bool = False, mc_dropout: int | None = None, store: str | None = None
    ) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        if warning := caveat(self.manifest.reading, self.manifest.data):
            log.warning(warning)
        if allow_code:
            find_code(str(Path.cwd()))
        self.data = ModelData(self.manifest, folder, allow_code, store or self.manifest.store)
        self.other_sets = OtherSets(self.manifest, self.data)
        self.model = Model.load(folder, self.manifest, allow_code)
        self.review = self.manifest.review
        if mc_dropout:
            self._ask_with_dropout(mc_dropout)

    def screener(self, options: Options) -> Screener:
        review = self.review
        if not review and not self.model.detectors:
            validation = self._validation()
            review = Review.fit(self.model.predict(validation).scores, self.model.own_score) if validation else None
        return Screener(self.model, self.manifest, Policy.of(options, self.model, review))

    def _ask_with_dropout(self, draws: int) -> None:
        """The thresholds and the calibration are for other outputs, so they are fitted again."""
        fitted = self.manifest.fitted
        if fitted and fitted.site:
            raise InputError(f"{self.folder} is calibrated without MC dropout. Use the model that it was made from.")
        self.model, self.review = self.model.with_dropout(draws), None
        if fitted:
            validation = self._validation()
            self.model = self.model.refit(validation) if validation else replace(self.model, fitted=None)

    def _validation(self) -> ImageSet | None:
        try:
            return self.data.split("val")[0].images
        except InputError as error:
            log.warning("%s\nWithout it there are no thresholds, so only your own send an image to review.", error)
            return None


@dataclass
class Counts:
    """What became of the files that were handed to `predict`."""

    images: int = 0
    review: int = 0
    foreign: int = 0
    unreadable: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # those that got no row, by the reason


def write_predictions(
    screener: Screener, paths: Sequence[str], write: Callable[[Iterable[Sequence[Any]]], None]
) -> Counts:
    """Hands `write` a header and then a row for each image, as they come. It is not called if there is no image."""
    found, counts = ImageList(screener.manifest), Counts()
    rows = screener.rows(map(mirror, paths), found)
    first = next(rows, None)
    if not first:
        skipped = "".join(f" Left out {count:,}: {reason}." for reason, count in found.skipped.items())
        raise InputError(f"There is no image in {some(paths)}.{skipped}")

    def counted() -> Iterator[list[Any]]:
        yield list(first)
        for row in chain([first], rows):
            counts.images += 1
            counts.review += row["review"]
            counts.foreign += row["reason"].startswith("foreign")
            counts.unreadable += row["reason"].startswith("unreadable")
            yield list(row.values())

    write(counted())
    counts.skipped = dict(found.skipped)
    return counts
