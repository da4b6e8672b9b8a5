"""From settings to checked, split and decoded images: the way in to this package.

A set is imported, checked and split only the first time. Once a stored table has it, its images are just found again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from trainables.data.altered import altered, foreign_copy
from trainables.data.checks import leaks
from trainables.data.checks.external import checked_external
from trainables.data.checks.groups import check_groups
from trainables.data.checks.labelled import check_trainable, narrowing_warnings, split_warnings
from trainables.data.checks.ood import check_halves, import_warnings, overlap_warnings
from trainables.data.checks.separation import separation_warnings
from trainables.data.checks.shortcuts import image_shortcuts
from trainables.data.checks.uncertain import without_uncertain_truths
from trainables.data.checks.unlabelled import refuse_learnt, without_the_scored
from trainables.data.decode import decoded, detected_channels, with_own_range
from trainables.data.importers.catalog import Catalog
from trainables.data.importing import SweepSources
from trainables.data.labels import without_labels
from trainables.data.locate import ChangedData, locate
from trainables.data.prepared import Prepared, is_copy
from trainables.data.sheets.groups import GROUP
from trainables.data.splits import by_patient
from trainables.data.table import ImageTable, SweepTable
from trainables.errors import InputError, blaming, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import DIGITS, UNLABELLED, Data, External, Ood, Source, Unlabelled

Decode = Callable[[Catalog], ImageTable]


@dataclass
class Preparation:
    """Makes a sweep's sets ready one by one, the labelled data first."""

    data: Data
    ood: Mapping[str, Ood]
    seed: int
    stored: SweepTable | None = None
    notices: list[str] = field(default_factory=list)
    originals: dict[str, ImageTable] = field(default_factory=dict, init=False)  # OOD sets before they were altered

    @cached_property
    def sources(self) -> SweepSources:
        return SweepSources(self.data, self.ood, self.seed)

    def labelled(self, labels_only: bool = False) -> Prepared:
        return self._stored_data(self.stored) if self.stored else self._new_data(labels_only)

    def ood_set(self, name: str, prepared: Prepared) -> ImageTable:
        key, source = f"ood.{name}", self.ood[name]
        # Held-out classes lie with the data, and are read by its keys.
        origin, origin_key = (source, key) if source.paths else (self.data, "data")
        if is_copy(source):
            table = foreign_copy(prepared.data, source, prepared.seed)
        elif self.stored and key in self.stored.sets:
            catalog = self._located(key, origin, partial(self.sources.foreign, source))
            self.originals[key] = decoded(catalog, origin, prepared.preprocessing, origin_key)
            return altered(self.originals[key], source)
        else:
            catalog = self._halved(name, source, prepared)
            decode = partial(decoded, source=origin, preprocessing=prepared.preprocessing, key=origin_key, done={})
            catalog = self.only_foreign(catalog, decode, prepared.data, source)
            check_halves(name, catalog, source)
            self.originals[key] = decode(catalog)
            table = altered(self.originals[key], source)
            table = table.warn(*overlap_warnings(name, table.rows, prepared.data.rows))
        is_real = self.data.path != DIGITS
        return table.warn(*separation_warnings(name, table, prepared.data)) if is_real else table

    def external_set(self, name: str, source: External, prepared: Prepared) -> ImageTable:
        key = f"tests.{name}"
        read = partial(self.sources.external, source, prepared.classes, prepared.data.multilabel)
        if self.stored and key in self.stored.sets:
            return decoded(self._located(key, source, read), source, prepared.preprocessing, key)
        with blaming(key):
            catalog = read()
        catalog = without_uncertain_truths(replace(catalog, table=catalog.table.assign(split="test")))
        table = decoded(catalog, source, prepared.preprocessing, key)
        return checked_external(name, table, prepared.data, prepared.classes)

    def unlabelled_set(self, source: Unlabelled, prepared: Prepared) -> ImageTable:
        """It comes last, since it yields to every other set."""
        read = partial(self.sources.foreign, source)
        decode = partial(decoded, source=source, preprocessing=prepared.preprocessing, key=UNLABELLED, done={})
        scored = [*self.originals.items(), *((f"tests.{name}", table) for name, table in prepared.external.items())]
        scored += [(f"ood.{name}", table) for name, table in prepared.ood.items() if self.ood[name].is_altered]
        if self.stored and UNLABELLED in self.stored.sets:
            table = decode(self._located(UNLABELLED, source, read))
            known = {*self.stored.sets, *(f"ood.{name}" for name, one in self.ood.items() if is_copy(one))}
            refuse_learnt(table, [(key, one) for key, one in scored if key not in known])
            return table
        with blaming(UNLABELLED):
            catalog = read()
        warnings = tuple(f"In {UNLABELLED}, {text[0].lower()}{text[1:]}" for text in catalog.warnings)
        catalog = replace(catalog, table=without_labels(catalog.table).assign(split="train"), warnings=warnings)
        catalog = without_the_scored(catalog, decode(catalog), prepared.data, scored)
        catalog.refuse_if_empty(f"No image of {UNLABELLED} is left. Name other images, or remove the key.")
        return decode(catalog)

    def separated(self, catalog: Catalog, decode: Decode | None) -> Catalog:
        """So that no split, given or to be made, parts a patient or a picture. Without `decode`, patients alone."""
        catalog = leaks.with_pictures(catalog, decode and decode(catalog))
        return leaks.without_pictures(leaks.with_copies_joined(leaks.without_leaks(catalog)))

    def only_foreign(self, catalog: Catalog, decode: Decode, data: ImageTable, source: Ood) -> Catalog:
        """An OOD set without the data's images, and with no picture in both of its halves."""
        table = decode(catalog)
        catalog = leaks.without_the_datas(leaks.with_pictures(catalog, table), table, data, source.is_altered)
        return leaks.without_pictures(leaks.without_leaks(catalog))

    def _new_data(self, labels_only: bool) -> Prepared:
        data, seed = self.data, self.seed
        catalog = self.sources.labelled(labels_only)
        given_splits, size = set(catalog.table["split"]) - {""}, catalog.pictures.size
        channels: int = data.channels or 1
        decode = None
        if not labels_only:
            check_groups(catalog, data.groups, data.paths[0])  # which may be DICOM tags
            channels = data.channels or detected_channels(catalog, self._preprocessing(catalog, size, 1))
            preprocessing = self._preprocessing(catalog, size, channels)
            decode = partial(decoded, source=data, preprocessing=preprocessing, key="data", done={})

        catalog = self.separated(catalog, decode)
        rows = catalog.table.assign(split=by_patient.split(catalog.table, data.split, seed))
        catalog = without_uncertain_truths(replace(catalog, table=rows.assign(before=by_patient.places(rows, seed))))
        if decode:  # again, so that the cache holds just what the table lists
            table = decode(catalog)
            check_trainable(table, catalog.classes, data.paths[0])
        else:
            table = ImageTable(catalog.table, dict(catalog.dropped), warnings=catalog.warnings)
        if data.path != DIGITS:
            table = table.warn(*narrowing_warnings(len(self.sources.whole.table), self.sources.whole.dropped))
            table = table.warn(*split_warnings(table.rows, catalog.classes, bool(given_splits)))
        own_validation = "val" in given_splits
        whole = SweepTable(
            classes=catalog.classes, sets={}, size=size, channels=channels, own_validation=own_validation
        )
        if decode and data.path != DIGITS:  # whose border is part of the digit
            whole = replace(whole, image_shortcuts=image_shortcuts(table, catalog.pictures, catalog.classes))
        return self._prepared(whole, catalog, table)

    def _stored_data(self, stored: SweepTable) -> Prepared:
        data = self.data
        if trained := [name for name in self.sources.held_out if name in stored.classes]:
            raise InputError(f"{some(trained)} cannot be held out of a sweep that has trained on it.")
        catalog = self._located("data", data, self.sources.labelled)
        check_groups(catalog, [name for name in data.groups if GROUP + name not in stored.data.rows], data.paths[0])
        table = decoded(catalog, data, self._preprocessing(catalog, stored.size, stored.channels), "data")
        return self._prepared(stored, catalog, table)

    def _prepared(self, whole: SweepTable, catalog: Catalog, data: ImageTable) -> Prepared:
        return Prepared(
            **vars(replace(whole, sets={"data": data})),
            preprocessing=self._preprocessing(
                replace(catalog, pixel_range=data.pixel_range), whole.size, whole.channels
            ),
            seed=self.seed,
            labelled=self.data.labelled,
            ood_sources=dict(self.ood),
        )

    def _preprocessing(self, catalog: Catalog, usual_size: int, channels: int) -> Preprocessing:
        data = self.data
        return with_own_range(
            Preprocessing(size=data.size or usual_size, channels=channels, fit=data.fit), catalog, data
        )

    def _halved(self, name: str, source: Ood, prepared: Prepared) -> Catalog:
        """A new OOD set, with a validation and a test half. A held-out image follows its patient."""
        catalog = self.sources.foreign(source)
        if source.paths:
            splits = by_patient.halves(catalog.table, prepared.seed)
        else:
            units = prepared.data.rows.groupby("patient")["unit"].first().to_dict()  # which copies may have joined
            catalog.table["unit"] = [units.get(unit, unit) for unit in catalog.table["unit"]]
            splits = by_patient.following(catalog.table, prepared.data.rows, prepared.seed)
        warnings = tuple(import_warnings(name, catalog, source, self.data))
        catalog = replace(catalog, table=without_labels(catalog.table).assign(split=splits), warnings=warnings)
        catalog = catalog.without(splits == "train", "its patient is trained on")
        check_halves(name, catalog, source)
        return catalog

    def _located(self, key: str, source: Source, read: Callable[[], Catalog]) -> Catalog:
        assert self.stored
        try:
            catalog, added = locate(self.stored.sets[key], source, read, self.data.groups)
        except ChangedData as error:
            raise ChangedData(f"The images or labels of {key} have changed since the sweep began. {error}") from None
        if added and not key.startswith("ood."):
            self.notices.append(
                f"{source.paths[0]} has {added:,} images that the sweep did not begin with. They are not used."
            )
        return catalog


def prepare(
    data: Data,
    ood: Mapping[str, Ood] | None = None,
    seed: int = 0,
    labels_only: bool = False,
    tests: Mapping[str, External] | None = None,
    robust: bool = False,
    stored: SweepTable | None = None,
    kind: Callable[..., Preparation] = Preparation,
) -> Prepared:
    """With `labels_only` it looks for no image file, and reads the labelled data alone.

    With `robust`, validation has shifted copies of its images.
    """
    preparation = kind(data, ood or {}, seed, stored)
    prepared = preparation.labelled(labels_only)
    prepared.check_labelled(data.labelled)
    if labels_only:
        return prepared
    for name in ood or {}:
        prepared = prepared.with_set(f"ood.{name}", preparation.ood_set(name, prepared))
    for name, source in (tests or {}).items():
        prepared = prepared.with_set(f"tests.{name}", preparation.external_set(name, source, prepared))
    if data.unlabelled:
        prepared = prepared.with_set(UNLABELLED, preparation.unlabelled_set(data.unlabelled, prepared))
    return replace(prepared, robust=robust, notices=tuple(preparation.notices))
