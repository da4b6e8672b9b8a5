"""A sweep's table with its images decoded, from which each job takes the splits that it may see."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import pandas as pd

from trainables.data.altered import foreign_copy, shifted_copies
from trainables.data.checks.shortcuts import Found, shortcuts_of, warnings_with_alarm
from trainables.data.checks.unlabelled import FOLLOWS
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.data.labels import uncertain_in
from trainables.data.splits import by_patient, few_labels, folds
from trainables.data.table import ImageTable, SweepTable, resplit_columns, resplit_name
from trainables.seeds import derive
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import UNLABELLED, Ood
from trainables.tasks import Task, task_for


@dataclass(frozen=True, kw_only=True)
class Prepared(SweepTable):
    """A sweep's images at one size."""

    preprocessing: Preprocessing
    seed: int
    ood_sources: dict[str, Ood] = field(default_factory=dict)
    labelled: int | None = None  # the training patients whose labels are kept, unless a model has its own number
    robust: bool = False  # whether validation has shifted copies of its images
    notices: tuple[str, ...] = ()  # of what has changed on the disk since the table was stored

    @property
    def task(self) -> Task:
        return task_for(len(self.classes), self.data.multilabel)

    @property
    def ood(self) -> dict[str, ImageTable]:
        return self._section("ood.")

    @property
    def external(self) -> dict[str, ImageTable]:
        return self._section("tests.")

    @property
    def fingerprints(self) -> dict[str, str]:
        return {key: table.fingerprint for key, table in self.sets.items()}

    @cached_property
    def shortcuts(self) -> Found:
        return shortcuts_of(self)

    @property
    def cautions(self) -> list[str]:
        """All that there is to warn of."""
        others = [warning for key, table in self.sets.items() if key != "data" for warning in table.warnings]
        return [*self.data.warnings, *warnings_with_alarm(self.shortcuts), *others, *self.notices]

    def to_store(self) -> SweepTable:
        """Without the pixels, and without the OOD sets that are only altered copies of the data's rows."""
        copies = [f"ood.{name}" for name, source in self.ood_sources.items() if is_copy(source)]
        sets = {key: table.without_pixels() for key, table in self.sets.items() if key not in copies}
        return replace(SweepTable(**{field.name: getattr(self, field.name) for field in fields(SweepTable)}), sets=sets)

    @cached_property
    def table_file(self) -> bytes:
        """The content of its file in the store. A start needs it several times, and a large one takes seconds."""
        return self.to_store().packed()

    def split(self, name: str) -> Split:
        """The `val` or `test` images, with the same split of each OOD set that they may meet."""
        ood = {key: table for key, table in self.ood.items() if name == "test" or self._steers(key)}
        shifted = shifted_copies(self.data) if self.robust and name == "val" else {}
        return Split(
            images=self.data.images(self.data.rows["split"] == name, self.classes),
            ood={key: table.images(table.rows["split"] == name) for key, table in ood.items()},
            unsteered=tuple(key for key in ood if not self._steers(key)),
            shifted={kind: table.images(classes=self.classes) for kind, table in shifted.items()},
        )

    def external_sets(self) -> dict[str, ImageSet]:
        return {name: table.images(classes=self.classes) for name, table in self.external.items()}

    def training(self, fraction: float = 1.0, labelled: int | None = None) -> TrainingData:
        """With a model's own `data.fraction` and `data.labelled`."""
        rows, (kept, hidden) = self.data.rows, self.labelled_and_hidden(fraction, labelled)
        sets = [self.data.unlabelled_images(hidden)]
        if more := self.sets.get(UNLABELLED):
            # A repeat or a fold holds out patients whom the search trained on.
            sets.append(more.unlabelled_images(~more.rows[FOLLOWS].isin(rows["unit"][rows["split"] != "train"])))
        unlabelled = ImageSet.pooled(list(filter(len, sets))) if any(sets) else None
        train = self.data.images(kept, self.classes)
        return TrainingData(self.classes, train, self.split("val"), unlabelled, int(hidden.sum()))

    def labelled_and_hidden(self, fraction: float = 1.0, labelled: int | None = None) -> tuple[pd.Series, pd.Series]:
        """Which of the data's rows are trained on with their labels, and which without."""
        rows = self.data.rows
        trained = (rows["split"] == "train") & (rows["before"] < fraction)
        kept = few_labels.keeps_label(rows[trained], self.classes, labelled or self.labelled)
        kept = kept.reindex(rows.index, fill_value=False)
        return kept, trained & ~kept

    def check_labelled(self, labelled: int | None) -> None:
        few_labels.check_enough(self.data.rows[self.data.rows["split"] == "train"], self.classes, labelled)

    def for_trial(self, repeat: int = 0, fold: int = 0) -> Self:
        """As a repeat or a fold is split. A repeat has the search's split if the data came with its own.

        The test split stays as it is. Take it from the search's data: here the OOD sets may lack theirs.
        """
        if not fold and (not repeat or self.own_validation):
            return self
        name, rows = resplit_name(repeat, fold), self.data.rows
        data = replace(self.data, rows=rows.assign(split=rows[f"split/{name}"], before=rows[f"before/{name}"]))

        # The search's copies are of images that may now be trained on.
        validation = replace(data, rows=data.rows[data.rows["split"] == "val"])
        copies = {
            f"ood.{name}": foreign_copy(validation, source, self.seed)
            for name, source in self.ood_sources.items()
            if is_copy(source) and self._steers(name)
        }
        return replace(self, sets=self.sets | {"data": data} | copies)

    def with_resplits(self, repeats: int = 0, k: int | None = None, by: str | None = None) -> Self:
        """Deals the repeats and the folds that the table lacks. There are `k` folds, or those `by` a group."""
        rows, fold_names, staying = self.data.rows, self.fold_names, self._held_out_in_val()
        dealt: dict[str, tuple[pd.Series, int]] = {}
        for repeat in [] if self.own_validation else range(1, repeats + 1):
            if f"split/{resplit_name(repeat)}" not in rows:
                seed = derive(self.seed, "repeat", repeat)
                dealt[resplit_name(repeat)] = by_patient.redrawn(rows, seed, staying), seed
        if (k or by) and not fold_names:
            assigned = folds.assigned(rows, self.classes, k, by, self.seed)
            fold_names = tuple(folds.names_of(assigned))
            for fold, name in enumerate(fold_names, 1):
                splits = folds.split_for(rows, assigned == name, staying)
                dealt[resplit_name(fold=fold)] = splits, derive(self.seed, "fold", fold)

        columns = {}
        cannot_be_scored = uncertain_in(rows, len(self.classes))[:, 0] & (not self.data.multilabel)
        for name, (splits, seed) in dealt.items():
            splits = splits.mask(cannot_be_scored & (splits == "val"), folds.UNUSED)
            columns[f"split/{name}"] = splits
            columns[f"before/{name}"] = by_patient.places(rows.assign(split=splits), seed)
        return self._with_columns(pd.DataFrame(columns, rows.index), fold_names)

    def with_resplits_of(self, stored: SweepTable) -> Self:
        """With the repeats and the folds of another table of the same images."""
        rows = stored.data.rows
        columns = rows[resplit_columns(rows)].set_axis(self.data.rows.index)
        return self._with_columns(columns, stored.fold_names or self.fold_names)

    def _with_columns(self, columns: pd.DataFrame, fold_names: tuple[str, ...]) -> Self:
        rows = self.data.rows.drop(columns=columns.columns, errors="ignore").join(columns)
        return replace(self.with_set("data", replace(self.data, rows=rows)), fold_names=fold_names)

    def _section(self, prefix: str) -> dict[str, ImageTable]:
        return {key.removeprefix(prefix): table for key, table in self.sets.items() if key.startswith(prefix)}

    def _steers(self, ood_set: str) -> bool:
        return self.ood_sources[ood_set].use == "search"

    def _held_out_in_val(self) -> pd.Index:
        """The patients of the held-out classes' validation images. They must not move into training."""
        sources = self.ood_sources
        held_out = [table.rows for name, table in self.ood.items() if sources[name].classes and not sources[name].paths]
        return pd.Index([unit for rows in held_out for unit in rows["unit"][rows["split"] == "val"]])


def is_copy(source: Ood) -> bool:
    """Whether an OOD set is made by altering the data's validation and test images."""
    return not source.paths and not source.classes
