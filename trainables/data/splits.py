"""Splits by patient: seeded, stratified, and unchanged by the order of rows.

Each function takes a table with `label` and `unit`: the patient, or where none is known, the image itself.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trainables.seeds import derive
from trainables.settings.sources import Shares


def split(table: pd.DataFrame, shares: Shares, seed: int) -> pd.Series:
    """Each row's split. Given splits are kept, and one that is missing is taken out of the training patients."""
    usual = float(np.interp(np.log(len(table)), np.log([5_000, 50_000]), [0.15, 0.05]))
    given = table["split"].replace("", "train")
    wanted = {name: shares.at(name) or usual for name in ("test", "val") if not (given == name).any()}
    pool = table[given == "train"]
    return given.where(given != "train", _deal(pool, wanted, "train", seed)) if wanted and len(pool) else given


def redrawn(table: pd.DataFrame, seed: int) -> pd.Series:
    """As many validation patients, drawn anew from those and the training ones. The test patients stay."""
    pool = table[table["split"] != "test"]
    share = float((pool["split"] == "val").mean())
    return table["split"].where(table["split"] == "test", _deal(pool, {"val": share}, "train", seed))


def halves(table: pd.DataFrame, seed: int) -> pd.Series:
    """`val` or `test` for each row of an OOD set."""
    return _deal(table.assign(label=""), {"val": 0.5}, "test", seed)


def shares_before(table: pd.DataFrame, seed: int) -> pd.Series:
    """For each row, the share of its class's patients that stand before its own. Those under a fraction are nested."""
    units = _lined_up(table, derive(seed, "fraction"))
    by_class = units.groupby("stratum")
    return table["unit"].map(by_class.cumcount() / by_class["images"].transform("size"))


def _deal(table: pd.DataFrame, shares: Mapping[str, float], rest: str, seed: int) -> pd.Series:
    dealt = []
    for _, units in _lined_up(table, seed).groupby("stratum"):
        images = units["images"].to_numpy()
        middles = (images.cumsum() - images / 2) / images.sum()
        names = np.full(len(units), rest, dtype=object)
        start = 0
        for number, (name, reach) in enumerate(zip(shares, np.cumsum(list(shares.values())), strict=True)):
            # At least one patient for this split, as long as one is left for each that follows.
            stop = max(
                start, min(max(int(np.searchsorted(middles, reach)), start + 1), len(units) - len(shares) + number)
            )
            names[start:stop], start = name, stop
        dealt.append(pd.Series(names, units.index))
    return table["unit"].map(pd.concat(dealt))


def _lined_up(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each unit, in a seeded order. A patient with images of several classes counts for the rarest."""
    rarity = table["label"].value_counts().sort_index().rank(method="first")
    units = table["label"].map(rarity).groupby(table["unit"]).agg(stratum="min", images="size")
    return units.iloc[np.argsort([derive(seed, unit) for unit in units.index])]
