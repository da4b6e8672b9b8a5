"""From settings to split, decoded and fingerprinted images: the way in to this package."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trainables.data import splits
from trainables.data.altered import altered, foreign_copy
from trainables.data.catalog import SPLITS, Catalog
from trainables.data.formats import read_catalog
from trainables.data.further import labelled_set
from trainables.data.part import Part
from trainables.data.prepared import Prepared
from trainables.data.reading import decoded, detected_channels, identified, read_differently, with_own_range
from trainables.data.warnings import crowded_patient, overlap_warnings, split_warnings
from trainables.errors import InputError, some
from trainables.seeds import derive
from trainables.settings.preprocessing import FIRST_READING, READING, Preprocessing
from trainables.settings.sources import DIGITS, Data, External, Ood


def prepare(
    data: Data,
    ood: Mapping[str, Ood] | None = None,
    seed: int = 0,
    labels_only: bool = False,
    reading: int = READING,
    tests: Mapping[str, External] | None = None,
    robust: bool = False,
) -> Prepared:
    """With `labels_only` it looks for no image file, and leaves the OOD sets out.

    A stored sweep passes the `reading` that it began with, and so keeps its split.
    """
    ood = ood or {}
    derived = {name: source for name, source in ood.items() if not source.paths}
    held_out = [name for source in derived.values() for name in source.classes or ()]
    whole = read_catalog(data, labelled=True, held_out=held_out, first_reading=reading == FIRST_READING)
    classes = tuple(name for name in whole.classes if name not in held_out)
    if len(classes) < 2:
        left = some(classes) or "no class"
        raise InputError(f"{data.paths[0]} leaves {left} to train on. Two classes are the least.")

    catalog = identified(whole.without(whole.table["label"].isin(held_out), "held out as an OOD set"), labels_only)
    given_splits = set(catalog.table["split"]) - {""}
    catalog = _with_splits(catalog, data, seed)

    def warnings_on(part: Part) -> list[str]:
        if data.path == DIGITS:
            return []
        return [*catalog.warnings, *split_warnings(part.table, classes, bool(given_splits))]

    searched = tuple(name for name, source in ood.items() if source.use == "search")
    if labels_only:
        part = Part(catalog.table, dict(catalog.dropped))
        return Prepared(classes, part, {}, searched, warnings_on(part), "val" in given_splits)

    preprocessing = _preprocessing(catalog, data, reading)
    part = decoded(catalog, data, preprocessing, "data")
    _check_trainable(part, data)
    foreign = _OodReader(data, whole, part, preprocessing, seed)
    ood_parts = {name: foreign.read(name, source) for name, source in ood.items()}
    changed = read_differently(catalog, data) if reading == FIRST_READING else []
    return Prepared(
        classes=classes,
        data=part,
        ood=ood_parts,
        searched=searched,
        cautions=[*warnings_on(part), *foreign.warnings],
        own_validation="val" in given_splits,
        preprocessing=preprocessing,
        derived=derived,
        read_differently=[*changed, *foreign.read_differently],
        external={name: labelled_set(source, preprocessing, classes) for name, source in (tests or {}).items()},
        robust=robust,
    )


def _with_splits(catalog: Catalog, data: Data, seed: int) -> Catalog:
    table = catalog.table.assign(split=splits.split(catalog.table, data.split, seed))
    table["before"] = splits.shares_before(table[table["split"] == "train"], seed)
    return replace(catalog, table=table)


def _preprocessing(catalog: Catalog, data: Data, reading: int) -> Preprocessing:
    """What the settings leave open is detected from the images."""
    grey = Preprocessing(size=data.size or catalog.pictures.size, channels=1, fit=data.fit, reading=reading)
    grey = with_own_range(grey, catalog, data)
    return replace(grey, channels=data.channels or detected_channels(catalog, grey))


def _check_trainable(part: Part, data: Data) -> None:
    table = part.table
    for split in SPLITS:
        found = table["label"][table["split"] == split].nunique()
        if found < 2:
            advice = crowded_patient(table) or "Each class needs images of at least three patients."
            raise InputError(
                f"The {split} split of {data.paths[0]} would hold {found} of the classes, and an AUROC needs two. "
                f"{advice}"
            )


@dataclass
class _OodReader:
    """Makes the OOD sets that go with one labelled set, and collects what there is to say about them."""

    data: Data
    whole: Catalog  # the labelled data, with the classes that are held out
    part: Part  # the labelled data, split and decoded
    preprocessing: Preprocessing
    seed: int
    warnings: list[str] = field(default_factory=list)
    read_differently: list[str] = field(default_factory=list)

    def read(self, name: str, source: Ood) -> Part:
        if not source.paths and not source.classes:
            return foreign_copy(self.part, source, self.seed)

        part = self._from_path(name, source) if source.paths else self._held_out(source, source.classes or ())
        if part.table["split"].nunique() < 2:
            raise InputError(
                f"ood.{name} cannot be halved: it needs different images of at least two patients"
                f"{'' if source.paths else ' who are not trained on'}."
            )
        part = altered(part, source)
        self.warnings += overlap_warnings(name, part.table, self.part.table)
        return part

    def _from_path(self, name: str, source: Ood) -> Part:
        is_first_reading = self.preprocessing.reading == FIRST_READING
        catalog = read_catalog(source, labelled=False, first_reading=is_first_reading)
        catalog = identified(self._limited(catalog, source.limit))
        table = catalog.table.assign(label="", split=splits.halves(catalog.table, self.seed))
        self.warnings += self._source_warnings(name, source, catalog)
        if is_first_reading:
            self.read_differently += read_differently(catalog, source)
        preprocessing = with_own_range(self.preprocessing, catalog, source)
        return decoded(replace(catalog, table=table), source, preprocessing, f"ood.{name}")

    def _held_out(self, source: Ood, classes: Sequence[str]) -> Part:
        catalog = Catalog(self.whole.table[self.whole.table["label"].isin(classes)], self.whole.pictures)
        catalog = identified(self._limited(catalog, source.limit))
        if self.preprocessing.reading == FIRST_READING:
            sides = splits.halves(catalog.table, self.seed)
        else:
            sides = splits.following(catalog.table, self.part.table, self.seed)
        catalog = replace(catalog, table=catalog.table.assign(label="", split=sides))
        catalog = catalog.without(sides == "train", "its patient is trained on")
        return (
            decoded(catalog, self.data, self.preprocessing, "data") if len(catalog.table) else Part(catalog.table, {})
        )

    def _limited(self, catalog: Catalog, limit: int | None) -> Catalog:
        if not limit:
            return catalog
        lots = [derive(self.seed, "limit", image) for image in catalog.table["image"]]
        places = np.argsort(np.argsort(lots))
        return catalog.without(places >= limit, "past the limit")

    def _source_warnings(self, name: str, source: Ood, catalog: Catalog) -> Iterator[str]:
        for warning in catalog.warnings:
            yield f"In the OOD set {name}, {warning[0].lower()}{warning[1:]}"
        if self.data.pixel_range and not source.pixel_range:
            yield (
                f"data.pixel_range does not hold for the OOD set {name}, whose range is detected. "
                f"If its images are stored as the data's are, set ood.{name}.pixel_range too."
            )
