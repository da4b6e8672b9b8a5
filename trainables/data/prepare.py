"""From settings to split, decoded and fingerprinted images: the way in to this package."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trainables.data.altered import altered, foreign_copy
from trainables.data.checks.groups import check_groups
from trainables.data.checks.shortcuts import separation_warnings, shortcuts, warnings_of
from trainables.data.checks.warnings import crowded_patient, narrowing_warnings, overlap_warnings, split_warnings
from trainables.data.dataset import SPLITS
from trainables.data.decoded_set import DecodedSet
from trainables.data.external import external_set
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.multilabel import having, without_findings
from trainables.data.labels import scorable, without_labels
from trainables.data.prepared import Prepared
from trainables.data.reading import decoded, detected_channels, identified, read_differently, with_own_range
from trainables.data.splits import by_patient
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
    """With `labels_only` it looks for no image file, and leaves the OOD sets and the external `tests` out.

    A stored sweep passes the `reading` that it began with, and so keeps its split.
    With `robust`, validation has shifted copies of its images.
    """
    ood = ood or {}
    derived = {name: source for name, source in ood.items() if not source.paths}
    held_out = [name for source in derived.values() for name in source.classes or ()]
    whole = read_catalog(data, True, held_out, data.multilabel, data.groups)
    classes = tuple(name for name in whole.classes if name not in held_out)
    if len(classes) < (1 if whole.multilabel else 2):
        left = some(classes) or "no class"
        raise InputError(f"{data.paths[0]} leaves {left} to train on. Two classes are the least.")

    catalog = whole.without(having(whole, held_out), "held out as an OOD set") if held_out else whole
    catalog = identified(without_findings(catalog, sorted(set(held_out))), labels_only, data.groups)
    if not labels_only:  # since a group may be a DICOM tag
        check_groups(catalog, data.groups, data.paths[0])
    given_splits = set(catalog.table["split"]) - {""}
    catalog = _with_splits(catalog, data, seed)

    def warnings_on(part: DecodedSet) -> list[str]:
        if data.path == DIGITS:
            return []
        return [
            *catalog.warnings,
            *narrowing_warnings(len(whole.table), whole.dropped),
            *split_warnings(part.table, classes, bool(given_splits)),
            *warnings_of(shortcuts(part, classes)),
        ]

    searched = tuple(name for name, source in ood.items() if source.use == "search")
    if labels_only:
        part = DecodedSet(catalog.table, dict(catalog.dropped))
        return Prepared(classes, part, {}, searched, warnings_on(part), "val" in given_splits)

    preprocessing = _preprocessing(catalog, data, reading)
    part = decoded(catalog, data, preprocessing, "data")
    _check_trainable(part, classes, data)
    foreign = _OodReader(data, whole, part, preprocessing, seed)
    ood_parts = {name: foreign.read(name, source) for name, source in ood.items()}
    cautions = [*warnings_on(part), *foreign.warnings]
    external = {}
    for name, source in (tests or {}).items():
        external[name], warnings = external_set(name, source, part, classes, preprocessing, data.groups)
        cautions += warnings
    changed = read_differently(catalog, data) if reading == FIRST_READING else []
    return Prepared(
        classes=classes,
        data=part,
        ood=ood_parts,
        searched=searched,
        cautions=cautions,
        own_validation="val" in given_splits,
        preprocessing=preprocessing,
        derived=derived,
        read_differently=[*changed, *foreign.read_differently],
        external=external,
        robust=robust,
    )


def _with_splits(catalog: Catalog, data: Data, seed: int) -> Catalog:
    table = catalog.table.assign(split=by_patient.split(catalog.table, data.split, seed))
    table["before"] = by_patient.shares_before(table[table["split"] == "train"], seed)
    return replace(catalog, table=table)


def _preprocessing(catalog: Catalog, data: Data, reading: int) -> Preprocessing:
    """What the settings leave open is detected from the images."""
    grey = Preprocessing(size=data.size or catalog.pictures.size, channels=1, fit=data.fit, reading=reading)
    grey = with_own_range(grey, catalog, data)
    return replace(grey, channels=data.channels or detected_channels(catalog, grey))


def _check_trainable(part: DecodedSet, classes: Sequence[str], data: Data) -> None:
    table = part.table
    for split in SPLITS:
        rows = table[table["split"] == split]
        if not scorable(rows, classes):
            advice = crowded_patient(table) or "Each class needs images of at least three patients."
            held = f"{rows['label'].nunique()} of the classes, and an AUROC needs two"
            if part.multilabel:
                held = "no finding that some images have and others lack, which an AUROC needs"
            raise InputError(f"The {split} split of {data.paths[0]} would hold {held}. {advice}")


@dataclass
class _OodReader:
    """Makes the OOD sets that go with one labelled set, and collects what there is to say about them."""

    data: Data
    whole: Catalog  # the labelled data, with the classes that are held out
    part: DecodedSet  # the labelled data, split and decoded
    preprocessing: Preprocessing
    seed: int
    warnings: list[str] = field(default_factory=list)
    read_differently: list[str] = field(default_factory=list)

    def read(self, name: str, source: Ood) -> DecodedSet:
        is_copy = not source.paths and not source.classes
        part = foreign_copy(self.part, source, self.seed) if is_copy else self._other_images(name, source)
        if self.data.path != DIGITS:
            self.warnings += separation_warnings(name, part, self.part)
        return part

    def _other_images(self, name: str, source: Ood) -> DecodedSet:
        part = self._from_path(name, source) if source.paths else self._held_out(source, source.classes or ())
        if part.table["split"].nunique() < 2:
            raise InputError(
                f"ood.{name} cannot be halved: it needs different images of at least two patients"
                f"{'' if source.paths else ' who are not trained on'}."
            )
        part = altered(part, source)
        self.warnings += overlap_warnings(name, part.table, self.part.table)
        return part

    def _from_path(self, name: str, source: Ood) -> DecodedSet:
        is_first_reading = self.preprocessing.reading == FIRST_READING
        catalog = read_catalog(source, labelled=False)
        catalog = identified(self._limited(catalog, source.limit))
        table = without_labels(catalog.table).assign(split=by_patient.halves(catalog.table, self.seed))
        self.warnings += self._source_warnings(name, source, catalog)
        if is_first_reading:
            self.read_differently += read_differently(catalog, source)
        preprocessing = with_own_range(self.preprocessing, catalog, source)
        return decoded(replace(catalog, table=table), source, preprocessing, f"ood.{name}")

    def _held_out(self, source: Ood, classes: Sequence[str]) -> DecodedSet:
        catalog = Catalog(self.whole.table[having(self.whole, classes)], self.whole.pictures)
        catalog = identified(self._limited(catalog, source.limit))
        if self.preprocessing.reading == FIRST_READING:
            sides = by_patient.halves(catalog.table, self.seed)
        else:
            sides = by_patient.following(catalog.table, self.part.table, self.seed)
        catalog = replace(catalog, table=without_labels(catalog.table).assign(split=sides))
        catalog = catalog.without(sides == "train", "its patient is trained on")
        return (
            decoded(catalog, self.data, self.preprocessing, "data")
            if len(catalog.table)
            else DecodedSet(catalog.table, {})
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
