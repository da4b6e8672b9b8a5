"""Which training patients keep their labels under `data.labelled`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trainables.data.labels import ABSENT, PRESENT, truth_of
from trainables.errors import InputError


def keeps_label(train: pd.DataFrame, classes: Sequence[str], patients: int | None) -> pd.Series:
    """For each training row, whether it is of the first so many patients. A class has about its share of them."""
    if patients is None:
        return pd.Series(True, train.index)
    kinds = _kinds(train, classes)
    first = _showing_every_class(kinds)
    return train["unit"].isin([*first, *kinds.index.drop(first)][:patients])


def check_enough(train: pd.DataFrame, classes: Sequence[str], patients: int | None) -> None:
    if patients and patients < (fewest := len(_showing_every_class(_kinds(train, classes)))):
        raise InputError(
            f"data.labelled is {patients}, which is too few patients to show all {len(classes)} classes. "
            f"Raise it to at least {fewest}."
        )


def _kinds(train: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """For each unit in its seeded order, whether it has an image with each class, and then one without it."""
    rows = train.sort_values(["before", "label"], kind="stable")
    truth = truth_of(rows, classes)
    return pd.DataFrame(np.hstack([truth == PRESENT, truth == ABSENT])).groupby(rows["unit"].values, sort=False).any()


def _showing_every_class(kinds: pd.DataFrame) -> list[str]:
    """The earliest unit with each kind of image that those before it lack, from the rarest kind on."""
    units: list[str] = []
    for kind in kinds.sum().sort_values(kind="stable").index:
        if kinds[kind].any() and not kinds.loc[units, kind].any():
            units.append(kinds[kind].idxmax())
    return units
