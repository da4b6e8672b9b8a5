"""A pulled model as the commands and the Python interface use it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.export.model_data import ModelData
from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirror
from trainables.errors import InputError, some
from trainables.evaluation.metric_names import OOD_AUROC
from trainables.evaluation.review import NO_THRESHOLDS, SHARE, Review
from trainables.inference.image_list import ImageList
from trainables.inference.manifest import read_manifest
from trainables.inference.model import Model
from trainables.inference.predict import Screener, columns

log = logging.getLogger(__name__)


class PulledModel:
    """The model in a pulled folder, with its manifest and a way to the data that it is scored on."""

    def __init__(
        self, folder: Path, allow_code: bool = False, mc_dropout: int | None = None, store: str | None = None
    ) -> None:
        self.manifest = read_manifest(folder)
        if allow_code:
            find_code(str(Path.cwd()))
        self.data = ModelData(self.manifest, allow_code, store or self.manifest.store)
        self.model = Model.load(folder, self.manifest, allow_code)
        self.review = self.manifest.review
        if mc_dropout:
            self.model = self.model.with_dropout(mc_dropout)
            self.review = None  # its thresholds are for other scores

    def screener(
        self, share: float = SHARE, min_confidence: float | None = None, min_familiarity: float | None = None
    ) -> Screener:
        """With the thresholds that send this share of the validation images to review, but for those that are given."""
        review = self.review or self._review_from_data()
        thresholds = review.at(share) if review else NO_THRESHOLDS
        if min_confidence is not None:
            thresholds = replace(thresholds, confidence=min_confidence)
        if min_familiarity is not None:
            thresholds = replace(thresholds, familiarity=min_familiarity)
        return Screener(self.model, self.manifest, thresholds)

    def evaluate(
        self, split: str, data: str | None = None, ood: Mapping[str, str] | None = None
    ) -> tuple[dict[str, float], dict[str, list[Any]]]:
        """The metrics of a split or of the set at `data`, and the columns of a table with a row for each image."""
        scored, has_every_ood_set = self.data.split(split, data, ood)
        evaluation = self.model.evaluate(scored, split)
        metrics = evaluation.metrics
        if not has_every_ood_set:  # a mean over fewer sets would pass for the sweep's
            metrics.pop(f"{split}/{OOD_AUROC}", None)

        classes = self.manifest.classes
        truth = {"image": list(scored.images.names), "label": [classes[label] for label in scored.images.labels]}
        return metrics, truth | columns(classes, evaluation.predictions.familiar)

    def _review_from_data(self) -> Review | None:
        """For a model of format 1, and for one that is asked by MC dropout."""
        try:
            validation, _ = self.data.split("val")
        except InputError as error:
            log.warning("%s\nWithout it there are no thresholds, so only your own send an image to review.", error)
            return None
        return Review.fit(self.model.predict(validation.images).scores, self.model.own_score)


@dataclass
class Counts:
    """What became of the files that were handed to `predict`."""

    images: int = 0
    review: int = 0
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
            counts.unreadable += row["reason"].startswith("unreadable")
            yield list(row.values())

    write(counted())
    counts.skipped = dict(found.skipped)
    return counts
