"""From settings to checked, split and decoded images: the way in to this package.

A set is imported, checked and split only the first time. Once a stored table has it, its images are just found again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from trainables.data.altered import altered, foreign_copy
from trainables.data.checks.external import checked_external
from trainables.data.checks.groups import check_groups
from trainables.data.checks.labelled import check_trainable, narrowing_warnings, split_warnings
from trainables.data.checks.ood import check_halves, import_warnings, overlap_warnings
from trainables.data.checks.shortcuts import separation_warnings
from trainables.data.decode import decoded, detected_channels, with_own_range
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog
from trainables.data.importing import ReadCatalog, SweepSources
from trainables.data.labels import without_labels
from trainables.data.locate import ChangedData, locate
from trainables.data.prepared import Prepared, is_copy
from trainables.data.sheets.groups import GROUP
from trainables.data.splits import by_patient
from trainables.data.table import ImageTable, SweepTable
from trainables.errors import InputError, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import DIGITS, Data, External, Ood, Source


def prepare(
    data: Data,
    ood: Mapping[str, Ood] | None = None,
    seed: int = 0,
    labels_only: bool = False,
    tests: Mapping[str, External] | None = None,
    robust: bool = False,
    stored: SweepTable | None = None,
    read: ReadCatalog = read_catalog,
) -> Prepared:
    """With `labels_only` it looks for no image file, and leaves the OOD sets and the external `tests` out.

    With `robust`, validation has shifted copies of its images.
    """
    preparation = Preparation(SweepSources(data, ood or {}, seed, read), stored)
    prepared = preparation.labelled(labels_only)
    if labels_only:
        return prepared
    for name in ood or {}:
        prepared = prepared.with_set(f"ood.{name}", preparation.ood_set(name, prepared))
    for name, source in (tests or {}).items():
        prepared = prepared.with_set(f"tests.{name}", preparation.external_set(name, source, prepared))
    return replace(prepared, robust=robust, notices=tuple(preparation.notices))


@dataclass
class Preparation:
    """Makes a sweep's sets ready one by one, the labelled data first."""

    sources: SweepSources
    stored: SweepTable | None = None
    notices: list[str] = field(default_factory=list)

    def labelled(self, labels_only: bool = False) -> Prepared:
        return self._stored_data(self.stored) if self.stored else self._new_data(labels_only)

    def ood_set(self, name: str, prepared: Prepared) -> ImageTable:
        key, source = f"ood.{name}", self.sources.ood[name]
        # Held-out classes lie with the data, and are read by its keys.
        origin, origin_key = (source, key) if source.paths else (self.sources.data, "data")
        if is_copy(source):
            table = foreign_copy(prepared.data, source, prepared.seed)
        elif self.stored and key in self.stored.sets:
            catalog = self._located(key, origin, partial(self.sources.foreign, source))
            return altered(decoded(catalog, origin, prepared.preprocessing, origin_key), source)
        else:
            catalog = self._halved(name, source, prepared)
            table = altered(decoded(catalog, origin, prepared.preprocessing, origin_key), source)
            check_halves(name, table.rows, source)
            table = table.warn(*overlap_warnings(name, table.rows, prepared.data.rows))
        is_real = self.sources.data.path != DIGITS
        return table.warn(*separation_warnings(name, table, prepared.data)) if is_real else table

    def external_set(self, name: str, source: External, prepared: Prepared) -> ImageTable:
        key = f"tests.{name}"
        read = partial(self.sources.external, source, prepared.classes, prepared.data.multilabel)
        if self.stored and key in self.stored.sets:
            return decoded(self._located(key, source, read), source, prepared.preprocessing, key)
        try:
            catalog = read()
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        catalog = replace(catalog, table=catalog.table.assign(split="test"))
        table = decoded(catalog, source, prepared.preprocessing, key)
        return checked_external(name, table, source, prepared.data, prepared.classes)

    def _new_data(self, labels_only: bool) -> Prepared:
        data, seed = self.sources.data, self.sources.seed
        catalog = self.sources.labelled(labels_only)
        if not labels_only:  # since a group may be a DICOM tag
            check_groups(catalog, data.groups, data.paths[0])

        given_splits = set(catalog.table["split"]) - {""}
        rows = catalog.table.assign(split=by_patient.split(catalog.table, data.split, seed))
        catalog = replace(catalog, table=rows.assign(before=by_patient.places(rows, seed)))

        size = catalog.pictures.size
        channels: int = data.channels or 1
        if labels_only:
            table = ImageTable(catalog.table, dict(catalog.dropped), warnings=catalog.warnings)
        else:
            channels = data.channels or detected_channels(catalog, self._preprocessing(catalog, size, 1))
            table = decoded(catalog, data, self._preprocessing(catalog, size, channels), "data")
            check_trainable(table.rows, catalog.classes, data.paths[0])
        if data.path != DIGITS:
            table = table.warn(*narrowing_warnings(len(self.sources.whole.table), self.sources.whole.dropped))
            table = table.warn(*split_warnings(table.rows, catalog.classes, bool(given_splits)))
        own_validation = "val" in given_splits
        whole = SweepTable(
            classes=catalog.classes, sets={}, size=size, channels=channels, own_validation=own_validation
        )
        return self._prepared(whole, catalog, table)

    def _stored_data(self, stored: SweepTable) -> Prepared:
        data = self.sources.data
        if trained := [name for name in self.sources.held_out if name in stored.classes]:
            raise InputError(f"{some(trained)} cannot be held out of a sweep that has trained on it.")
        catalog = self._located("data", data, self.sources.labelled)
        check_groups(catalog, [name for name in data.groups if GROUP + name not in stored.data.rows], data.paths[0])
        table = decoded(catalog, data, self._preprocessing(catalog, stored.size, stored.channels), "data")
        return self._prepared(stored, catalog, table)

    def _prepared(self, whole: SweepTable, catalog: Catalog, data: ImageTable) -> Prepared:
        return Prepared(
            **vars(replace(whole, sets={"data": data})),
            preprocessing=self._preprocessing(catalog, whole.size, whole.channels),
            seed=self.sources.seed,
            ood_sources=dict(self.sources.ood),
        )

    def _preprocessing(self, catalog: Catalog, usual_size: int, channels: int) -> Preprocessing:
        data = self.sources.data
        return with_own_range(
            Preprocessing(size=data.size or usual_size, channels=channels, fit=data.fit), catalog, data
        )

    def _halved(self, name: str, source: Ood, prepared: Prepared) -> Catalog:
        """A new OOD set, with a validation and a test half. A held-out image follows its patient."""
        catalog = self.sources.foreign(source)
        if source.paths:
            splits = by_patient.halves(catalog.table, prepared.seed)
        else:
            splits = by_patient.following(catalog.table, prepared.data.rows, prepared.seed)
        warnings = tuple(import_warnings(name, catalog, source, self.sources.data))
        catalog = replace(catalog, table=without_labels(catalog.table).assign(split=splits), warnings=warnings)
        catalog = catalog.without(splits == "train", "its patient is trained on")
        check_halves(name, catalog.table, source)
        return catalog

    def _located(self, key: str, source: Source, read: Callable[[], Catalog]) -> Catalog:
        assert self.stored
        try:
            catalog, added = locate(self.stored.sets[key], source, read, self.sources.data.groups)
        except ChangedData as error:
            raise ChangedData(f"The images or labels of {key} have changed since the sweep began. {error}") from None
        if added and not key.startswith("ood."):
            self.notices.append(
                f"{source.paths[0]} has {added:,} images that the sweep did not begin with. They are not used."
            )
        return catalog
