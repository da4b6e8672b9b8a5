"""What may be wrong with an OOD set."""

from collections.abc import Iterator

import pandas as pd

from trainables.data.importers.catalog import Catalog
from trainables.errors import InputError, some
from trainables.settings.sources import Data, Ood


def check_halves(name: str, catalog: Catalog, source: Ood) -> None:
    if catalog.table["split"].nunique() < 2:
        raise InputError(
            f"ood.{name} cannot be halved: it needs different images of at least two patients"
            f"{'' if source.paths else ' who are not trained on'}.{catalog.left_out}"
        )


def import_warnings(name: str, catalog: Catalog, source: Ood, data: Data) -> Iterator[str]:
    if not source.paths:  # then they are the data's own
        return
    for warning in catalog.warnings:
        yield f"In the OOD set {name}, {warning[0].lower()}{warning[1:]}"
    if data.pixel_range and not source.pixel_range:
        yield (
            f"data.pixel_range does not hold for the OOD set {name}, whose range is detected. "
            f"If its images are stored as the data's are, set ood.{name}.pixel_range too."
        )


def overlap_warnings(name: str, ood: pd.DataFrame, data: pd.DataFrame) -> Iterator[str]:
    """Of an OOD set that holds images of the labelled data, as public compilations often do."""
    shared = ood.merge(data.drop_duplicates("mark"), on="mark", suffixes=("_ood", "_data"))
    if len(shared):
        trained = int((shared["split_data"] == "train").sum())
        pairs = list(shared["image_ood"] + " = " + shared["image_data"])
        yield (
            f"{len(shared):,} of the {len(ood):,} images of the OOD set {name} are identical to images of the data, "
            f"{trained:,} of them to training images. They are not foreign, so take them out: {some(pairs, 3)}."
        )
