"""Data that has been split and decoded: the labelled images, each OOD set and each external test set."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from trainables.data.altered import foreign_copy, shifted_copies
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.data.decoded_set import DecodedSet
from trainables.data.splits import by_patient, folds
from trainables.seeds import derive
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Ood
from trainables.tasks import Task, task_for


@dataclass(frozen=True)
class Prepared:
    """A sweep's images at one size, from which each job takes the splits that it may see."""

    classes: tuple[str, ...]
    data: DecodedSet
    ood: dict[str, DecodedSet]
    searched: tuple[str, ...]  # the OOD sets that validation sees
    cautions: list[str]
    own_validation: bool  # whether the data came with its validation part
    preprocessing: Preprocessing | None = None  # None if only the labels were read, or an earlier release staged it
    derived: dict[str, Ood] = field(default_factory=dict)  # the OOD sets that are made of the data's own images
    read_differently: list[str] = field(default_factory=list)  # files to which the first reading gave other pixels
    external: dict[str, DecodedSet] = field(default_factory=dict)  # labelled test sets from elsewhere
    robust: bool = False  # whether validation has shifted copies of its images

    @property
    def task(self) -> Task:
        return task_for(len(self.classes), self.data.multilabel)

    @property
    def parts(self) -> dict[str, DecodedSet]:
        """By their keys in a sweep file."""
        ood = {f"ood.{name}": part for name, part in self.ood.items()}
        external = {f"tests.{name}": part for name, part in self.external.items()}
        return {"data": self.data} | ood | external

    @property
    def fingerprints(self) -> dict[str, str]:
        return {key: part.fingerprint for key, part in self.parts.items()}

    def split(self, name: str) -> Split:
        """The `val` or `test` images, with the same part of each OOD set that they may meet."""
        ood = {key: part for key, part in self.ood.items() if name == "test" or key in self.searched}
        shifted = shifted_copies(self.data) if self.robust and name == "val" else {}
        return Split(
            images=self.data.images(self.data.table["split"] == name, self.classes),
            ood={key: part.images(part.table["split"] == name) for key, part in ood.items()},
            unsteered=tuple(key for key in ood if key not in self.searched),
            shifted={kind: part.images(classes=self.classes) for kind, part in shifted.items()},
        )

    def external_sets(self) -> dict[str, ImageSet]:
        return {name: part.images(classes=self.classes) for name, part in self.external.items()}

    def training(self, fraction: float = 1.0) -> TrainingData:
        table = self.data.table
        rows = (table["split"] == "train") & (table["before"] < fraction)
        return TrainingData(self.classes, self.data.images(rows, self.classes), self.split("val"))

    def for_repeat(self, seed: int, repeat: int) -> Self:
        """With training and validation patients drawn anew, unless the data has its own. Repeat 0 is the search.

        The test part stays as it is. Take it from the search's data: here the OOD sets may lack theirs.
        """
        if not repeat or self.own_validation:
            return self
        repeat_seed = derive(seed, "repeat", repeat)
        return self._split_anew(
            by_patient.redrawn(self.data.table, repeat_seed, self._held_out_in_val()), seed, repeat_seed
        )

    def folds(self, k: int | None, by: str | None, seed: int) -> list[str]:
        """The names of `k` folds by patient, or of one fold for each value of the column `by`."""
        return folds.names_of(folds.assigned(self.data.table, self.classes, k, by, seed))

    def for_fold(self, seed: int, number: int, k: int | None, by: str | None = None) -> Self:
        """With one of `folds`, counted from 1, as the validation part, and the others as the training part.

        The test part stays as it is. Take it from the search's data, as for a repeat.
        """
        assigned = folds.assigned(self.data.table, self.classes, k, by, seed)
        name = dict(enumerate(folds.names_of(assigned), 1))[number]
        sides = folds.split_for(self.data.table, assigned == name, self._held_out_in_val())
        return self._split_anew(sides, seed, derive(seed, "fold", number))

    def _split_anew(self, sides: pd.Series, seed: int, fraction_seed: int) -> Self:
        table = self.data.table.assign(split=sides)
        table["before"] = by_patient.shares_before(table[table["split"] == "train"], fraction_seed)
        data = replace(self.data, table=table)

        # The search's copies are of images that may now be trained on.
        validation = replace(data, table=table[table["split"] == "val"])
        copies = {
            name: foreign_copy(validation, source, seed)
            for name, source in self.derived.items()
            if not source.classes and name in self.searched
        }
        return replace(self, data=data, ood=self.ood | copies)

    def _held_out_in_val(self) -> pd.Index:
        """The patients of the held-out classes' validation images. They must not move into training."""
        tables = [self.ood[name].table for name, source in self.derived.items() if source.classes]
        return pd.Index([unit for table in tables for unit in table["unit"][table["split"] == "val"]])
