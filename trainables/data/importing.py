"""Imports each set of a sweep as its settings ask, with the digests of its images."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from trainables.data.identify import identified
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.matching import matched, read_for_classes
from trainables.data.importers.mends import SWEEP_MENDS
from trainables.data.importers.multilabel import check_uncertain, having, without_findings, without_uncertain_about
from trainables.data.importers.request import Mends
from trainables.errors import InputError, some
from trainables.seeds import derive
from trainables.settings.sources import Data, External, Ood, Unlabelled

ReadCatalog = Callable[..., Catalog]  # takes the arguments of `read_catalog`


@dataclass(frozen=True)
class SweepSources:
    """A sweep's labelled data and its OOD sets, some of which may be classes that are held out of that data."""

    data: Data
    ood: Mapping[str, Ood]
    seed: int
    read: ReadCatalog = read_catalog

    mends: ClassVar[Mends] = SWEEP_MENDS

    @property
    def held_out(self) -> list[str]:
        return [name for source in self.ood.values() if not source.paths for name in source.classes or ()]

    @cached_property
    def whole(self) -> Catalog:
        """The labelled data, with the classes that are held out."""
        return self.read(self.data, True, self.held_out, self.data.multilabel, self.data.groups, self.mends)

    def labelled(self, labels_only: bool = False) -> Catalog:
        """Without the classes that are held out."""
        whole, held_out = self.whole, self.held_out
        classes = tuple(name for name in whole.classes if name not in held_out)
        if len(classes) < (1 if whole.multilabel else 2):
            left = some(classes) or "no class"
            raise InputError(
                f"{self.data.paths[0]} leaves {left} to train on. Two classes are the least.{whole.left_out}"
            )
        if whole.table["split"].isin(["val", "test"]).all():
            raise InputError(
                f"All images of {some(self.data.paths)} are for validation or the test, which are never trained on. "
                "Add the training images to data.path, or name these in `tests`."
            )
        catalog = whole.without(having(whole, held_out), "held out as an OOD set") if held_out else whole
        catalog = identified(without_findings(catalog, sorted(set(held_out))), labels_only, self.data.groups)
        return replace(catalog, classes=classes)

    def foreign(self, source: Ood | Unlabelled) -> Catalog:
        """A set without labels that has a path, or an OOD set that is held out."""
        if source.paths:
            catalog = self.read(source, False, (), False, (), self.mends)
        else:
            whole, names = self.whole, source.classes or ()
            catalog = replace(whole, table=whole.table[having(whole, names)], dropped=Counter(), warnings=())
            catalog = without_uncertain_about(catalog, names)
        if source.limit:
            lots = [derive(self.seed, "limit", image) for image in catalog.table["image"]]
            catalog = catalog.without(np.argsort(np.argsort(lots)) >= source.limit, "past the limit")
        return identified(catalog)

    def external(self, source: External, classes: Sequence[str], multilabel: bool) -> Catalog:
        """A labelled set from elsewhere, with the data's classes."""
        catalog = read_for_classes(source, classes, multilabel, self.data.groups, self.mends)
        check_uncertain(source, catalog.classes)
        if source.split:
            in_split = catalog.table["split"] == source.split
            if not in_split.any():
                raise InputError(f"{source.paths[0]} has no {source.split} split. Remove `split` to use all of it.")
            catalog = catalog.without(~in_split, "in another split")
        return identified(matched(catalog, source, classes, multilabel), groups=self.data.groups)
