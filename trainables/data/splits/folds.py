"""Cross-validation over the training and validation patients. The test images are in no fold."""

from collections.abc import Sequence

import pandas as pd

from trainables.data.labels import scorable, truth_of
from trainables.data.sheets.groups import groups_of
from trainables.data.sheets.words import in_order
from trainables.data.splits import stratified
from trainables.errors import InputError, some, suggestion
from trainables.seeds import derive

UNUSED = "unused"  # the split of an image that a fold may neither train on nor score
NEVER_TRAINED = "never trained"  # a column that marks the validation images on which no fold may train, if any


def assigned(table: pd.DataFrame, classes: Sequence[str], k: int | None, by: str | None, seed: int) -> pd.Series:
    """The fold of each training and validation row: one of `k` by patient, or else the row's value in `by`.

    A row has "" if it is in no fold, and so is always trained on.
    """
    pool = table[table["split"] != "test"]
    if by:
        return _by_column(pool, classes, k, by)

    shares = {str(number): 1.0 for number in range(1, (k or 0) + 1)}
    if len(shares) < 2:
        raise InputError("search.folds must be at least 2.")
    folds = stratified.deal(pool["unit"], truth_of(pool, classes), shares, derive(seed, "folds"))
    if not all(_can_be_held_out(pool, folds == name, classes) for name in shares):
        raise InputError(
            f"The data has too few patients for {k} folds: one of them would lack the two classes that an AUROC needs. "
            "Lower search.folds."
        )
    return folds


def names_of(folds: pd.Series) -> list[str]:
    return list(in_order(folds[folds != ""]))


def split_for(table: pd.DataFrame, held_out: pd.Series, untrained: pd.Index) -> pd.Series:
    """Each row's split when the rows `held_out` are for validation. The units in `untrained` are not trained on."""
    is_val = held_out.reindex(table.index, fill_value=False)
    # A patient may have been to several sites.
    is_barred = table["unit"].isin(table["unit"][is_val]) | table["unit"].isin(untrained)
    is_barred |= table.get(NEVER_TRAINED, False)
    splits = pd.Series("train", table.index).mask(is_barred, UNUSED).mask(is_val, "val")
    return splits.mask(table["split"] == "test", "test")


def _by_column(pool: pd.DataFrame, classes: Sequence[str], k: int | None, by: str) -> pd.Series:
    groups = groups_of(pool)
    if by not in groups:
        raise InputError(f"search.fold_by names {by!r}, which is no group of the data. {suggestion(by, groups)}")
    values = groups[by]
    names = names_of(values)
    if k and k != len(names):
        raise InputError(
            f"search.fold_by makes a fold of each of the {len(names)} values of {by!r}, but search.folds is {k}. "
            "Remove one of the two keys."
        )
    usable = [name for name in names if _can_be_held_out(pool, values == name, classes)]
    if len(usable) < 2:
        raise InputError(
            f"search.fold_by needs two values of {by!r} that can each be left out, with two classes both inside and "
            f"outside it. Of {some(names)}, that holds for {some(usable) or 'none'}. Use search.folds instead."
        )
    return values.where(values.isin(usable), "")


def _can_be_held_out(pool: pd.DataFrame, held_out: pd.Series, classes: Sequence[str]) -> bool:
    trained = ~pool["unit"].isin(pool["unit"][held_out])
    return all(scorable(pool[rows], classes) for rows in (held_out, trained))
