"""Data that has been split and decoded: the labelled images and each OOD set."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from trainables.data import splits
from trainables.data.dataset import Split, TrainingData
from trainables.data.degraded import degraded_copy
from trainables.data.part import Part
from trainables.seeds import derive
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Ood


@dataclass(frozen=True)
class Prepared:
    """A sweep's images at one size, from which each job takes the splits that it may see."""

    classes: tuple[str, ...]
    data: Part
    ood: dict[str, Part]
    searched: tuple[str, ...]  # the OOD sets that validation sees
    cautions: list[str]
    own_validation: bool  # whether the data came with its validation part
    preprocessing: Preprocessing | None = None  # None if only the labels were read, or an earlier release staged it
    derived: dict[str, Ood] = field(default_factory=dict)  # the OOD sets that are made of the data's own images
    read_differently: list[str] = field(default_factory=list)  # files to which the first reading gave other pixels

    @property
    def parts(self) -> dict[str, Part]:
        """By their keys in a sweep file."""
        return {"data": self.data} | {f"ood.{name}": part for name, part in self.ood.items()}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {key: part.fingerprint for key, part in self.parts.items()}

    def split(self, name: str) -> Split:
        """The `val` or `test` images, with the same part of each OOD set that they may meet."""
        ood = {key: part for key, part in self.ood.items() if name == "test" or key in self.searched}
        return Split(
            images=self.data.images(self.data.table["split"] == name, self.classes),
            ood={key: part.images(part.table["split"] == name) for key, part in ood.items()},
            unsteered=tuple(key for key in ood if key not in self.searched),
        )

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
        table = self.data.table.assign(split=splits.redrawn(self.data.table, repeat_seed, self._held_out_in_val()))
        table["before"] = splits.shares_before(table[table["split"] == "train"], repeat_seed)
        data = replace(self.data, table=table)

        # The search's copies are of images that may now be trained on.
        validation = replace(data, table=table[table["split"] == "val"])
        copies = {
            name: degraded_copy(validation, source, seed)
            for name, source in self.derived.items()
            if not source.classes and name in self.searched
        }
        return replace(self, data=data, ood=self.ood | copies)

    def _held_out_in_val(self) -> pd.Index:
        """The patients of the held-out classes' validation images. They must not move into training."""
        tables = [self.ood[name].table for name, source in self.derived.items() if source.classes]
        return pd.Index([unit for table in tables for unit in table["unit"][table["split"] == "val"]])
