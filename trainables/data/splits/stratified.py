"""Deals patients to several sides so that each side gets its share of every finding.

This is iterative stratification (Sechidis et al. 2011), with patients in the place of images.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trainables.seeds import derive


def deal(units: pd.Series, truth: np.ndarray, shares: Mapping[str, float], seed: int) -> pd.Series:
    """Each row's side. `truth` is (rows, findings) of 1, 0 and -1. Where patients are too few, earlier sides win."""
    findings = truth.shape[1]
    per_row = np.column_stack([truth == 1, truth == 0, np.ones(len(truth), dtype=bool)])
    per_unit = pd.DataFrame(per_row).groupby(units.to_numpy()).sum()
    per_unit = per_unit.iloc[np.argsort([derive(seed, unit) for unit in per_unit.index])]
    counts = per_unit.to_numpy()  # (patients, each finding's positives, then its negatives, and last all images)

    rarest_first = np.argsort((counts[:, :findings] > 0).sum(axis=0), kind="stable")
    sides = _by_need(counts, np.array(list(shares.values())), [*rarest_first, -1])
    _fill_gaps(counts, sides, len(shares))
    return units.map(pd.Series(np.array(list(shares))[sides], per_unit.index))


def _by_need(counts: np.ndarray, shares: np.ndarray, columns: list[int]) -> np.ndarray:
    """Column by column, each of its patients goes to the side that has the least of it for its share."""
    sides = np.full(len(counts), -1)
    held = np.zeros((len(shares), counts.shape[1]))
    for column in columns:
        for patient in np.flatnonzero((sides < 0) & (counts[:, column] > 0)):
            side = np.argmin(held[:, column] / shares)
            sides[patient] = side
            held[side] += counts[patient]
    return sides


def _fill_gaps(counts: np.ndarray, sides: np.ndarray, side_count: int) -> None:
    """Moves a patient to a side that lacks one of the patient's findings, wherever that leaves fewer gaps in all.

    Gaps arise where a finding's few patients were dealt for the sake of rarer findings that they also have.
    """
    has = counts > 0
    while True:
        held = np.stack([has[sides == side].sum(axis=0) for side in range(side_count)])
        closed = has @ (held == 0).T.astype(int)  # (patients, sides): the gaps that a move would close
        opened = (has & (held[sides] == 1)).sum(axis=1)
        gains = closed - opened[:, None]
        patient, side = np.unravel_index(gains.argmax(), gains.shape)
        if gains[patient, side] <= 0:
            return
        sides[patient] = side
