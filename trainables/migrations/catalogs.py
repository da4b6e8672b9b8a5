"""The sets of a sweep or a model from before format 4, imported as they were then."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.request import Mends
from trainables.data.importing import SweepSources
from trainables.data.labels import UNCERTAIN_COLUMN
from trainables.settings.sources import External


class UnmendedSources(SweepSources):
    """A layout was taken at its word, and an uncertain label was scored as whatever it was trained as."""

    mends = Mends()

    @cached_property
    def whole(self) -> Catalog:
        return _without_uncertain_column(super().whole)

    def external(self, source: External, classes: Sequence[str], multilabel: bool) -> Catalog:
        return _without_uncertain_column(super().external(source, classes, multilabel))


def _without_uncertain_column(catalog: Catalog) -> Catalog:
    return replace(catalog, table=catalog.table.drop(columns=UNCERTAIN_COLUMN, errors="ignore"))
