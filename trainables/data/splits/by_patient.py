"""Splits by patient: seeded, stratified, and unchanged by the order of rows.

Each function takes a table with `label` and `unit`: the patient, or where none is known, the image itself.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from trainables.data.labels import FINDINGS, PRESENT, label_matrix, without_labels
from trainables.data.splits import stratified
from trainables.seeds import derive
from trainables.settings.sources import Shares


def split(table: pd.DataFrame, shares: Shares, seed: int) -> pd.Series:
    """Each row's split. Given splits are kept, and one that is missing is taken out of the training patients."""
    usual_share = float(np.interp(np.log(len(table)), np.log([5_000, 50_000]), [0.15, 0.05]))
    given = table["split"].replace("", "train")
    missing = {name: shares.at(name) or usual_share for name in ("test", "val") if not (given == name).any()}
    pool = table[given == "train"]
    if not missing or pool.empty:
        return given
    return given.where(given != "train", _deal(pool, missing, "train", seed))


def redrawn(table: pd.DataFrame, seed: int, staying: Collection[str] = ()) -> pd.Series:
    """As many validation patients, drawn anew from those and the training ones.

    The test patients keep their split, and so do the units in `staying`.
    """
    stays = (table["split"] == "test") | table["unit"].isin(staying)
    pool = table[~stays]
    if not (pool["split"] == "val").any():
        return table["split"]
    share = float((pool["split"] == "val").mean())
    return table["split"].where(stays, _deal(pool, {"val": share}, "train", seed))


def halves(table: pd.DataFrame, seed: int) -> pd.Series:
    """`val` or `test` for each row of an OOD set."""
    return _deal(without_labels(table), {"val": 0.5}, "test", seed)


def following(table: pd.DataFrame, data: pd.DataFrame, seed: int) -> pd.Series:
    """Each row's split, for images that are held out of `data`: its patient's split there, or else a half."""
    # Where given splits have a patient on two sides, training counts, and so such an image is never scored.
    trained_first = data.sort_values("split", key=lambda names: names != "train", kind="stable")
    split_of = trained_first.drop_duplicates("unit").set_index("unit")["split"]
    known = table["unit"].map(split_of)
    others = table[known.isna()]
    return known if others.empty else known.astype(object).fillna(halves(others, seed))


def places(table: pd.DataFrame, seed: int) -> pd.Series:
    """The column `before`, by which a fraction of the training rows and a sample of the validation rows are taken.

    Each class's first patient has the place 0, so that a rare class is in every sample.
    """
    training, validation = (table[table["split"] == split] for split in ("train", "val"))
    return pd.concat([shares_before(training, seed), shares_before(validation, 0)]).reindex(table.index)


def shares_before(table: pd.DataFrame, seed: int) -> pd.Series:
    """For each row, the share of its class's patients that stand before its own. Those under a fraction are nested."""
    units = _lined_up(table, derive(seed, "fraction"))
    by_class = units.groupby("stratum")
    return table["unit"].map(by_class.cumcount() / by_class["images"].transform("size"))


def _deal(table: pd.DataFrame, shares: Mapping[str, float], rest: str, seed: int) -> pd.Series:
    """Cuts each class's line of patients into these shares of its images. What is left goes to `rest`."""
    if FINDINGS in table:
        return stratified.deal(table["unit"], label_matrix(table), {rest: 1 - sum(shares.values()), **shares}, seed)

    dealt = []
    for _, units in _lined_up(table, seed).groupby("stratum"):
        images = units["images"].to_numpy()
        middles = (images.cumsum() - images / 2) / images.sum()  # where each patient stands in the line, from 0 to 1
        names = np.full(len(units), rest, dtype=object)
        start = 0
        for number, (name, reach) in enumerate(zip(shares, np.cumsum(list(shares.values())), strict=True)):
            stop = max(int(np.searchsorted(middles, reach)), start + 1)  # at least one patient,
            stop = min(stop, len(units) - len(shares) + number)  # as long as one is left for each split that follows
            stop = max(stop, start)
            names[start:stop] = name
            start = stop
        dealt.append(pd.Series(names, units.index))
    return table["unit"].map(pd.concat(dealt))


def _lined_up(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each unit, in a seeded order. A patient with images of several classes counts for the rarest."""
    units = _rarity(table).groupby(table["unit"]).agg(stratum="min", images="size")
    return units.iloc[np.argsort([derive(seed, unit) for unit in units.index])]


def _rarity(table: pd.DataFrame) -> pd.Series:
    """For each row, the rank of its class, or of its rarest finding. The rarest has the lowest."""
    if FINDINGS not in table:
        return table["label"].map(table["label"].value_counts().sort_index().rank(method="first"))
    present = label_matrix(table) == PRESENT
    ranks = present.sum(axis=0).argsort(kind="stable").argsort()
    return pd.Series(np.where(present, ranks, len(ranks)).min(axis=1, initial=len(ranks)), table.index)
