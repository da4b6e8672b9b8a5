"""From the cells of the probability columns to log-probabilities, be they probabilities, percentages or logits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from orchestrator.audit import headers
from orchestrator.audit.cells import Cells
from orchestrator.audit.options import AuditOptions, Remarks, Scale, rows
from trainables.data.sheets.columns import unknown_in
from trainables.data.sheets.reader import refuse
from trainables.errors import InputError, some

PLAIN = re.compile(r"(?i)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)")
# As Python prints one number, and not a list of them.
WRAPPED = re.compile(r"(?!.*, [-\d])(?:tensor\(|np\.float\d+\()?\[?\s*([^\s\[\]()]+?)\s*\]?(?:, [^()]*)?\)?")
SLACK = 1e-6  # by which rounding may carry a probability past 0 or 1
MOSTLY = 0.9  # of the values are probabilities, if the others are slips and not a sign of another scale
PLAINLY_PERCENT = 20  # a highest value under this may as well be a rating, or a logit
SATURATED = 36.0  # a logit from which a probability rounds to 1
SCALES = "--scale probability, percent, logit or log"
PLURALS = {"probability": "probabilities", "percent": "percentages", "logit": "logits", "log": "log-probabilities"}
SPANS = {"probability": (0, 1), "percent": (0, 100), "logit": (-np.inf, np.inf), "log": (-np.inf, 0)}


def numbers_in(cells: pd.Series) -> pd.Series:
    """NaN where a cell is no number."""
    return pd.Series(list(map(_number_in, cells.tolist())), cells.index, float)


def _number_in(cell: str) -> float:
    """A comma is a decimal one, since no probability reaches a thousand."""
    if PLAIN.fullmatch(cell):
        return float(cell)
    inner = WRAPPED.fullmatch(re.sub(r"(?<=\d),(?=\d)|^,", ".", cell.removesuffix("%").rstrip()))
    return float(inner[1]) if inner and PLAIN.fullmatch(inner[1]) else math.nan


def as_plain_numbers(cells: pd.Series) -> pd.Series:
    """With `1` for `1.000e+00` or `tensor(1)`, as programs write a label. `1,2` may be a list, and stays."""
    numbers = {cell: _number_in(cell) for cell in cells.unique() if "," not in cell and not cell.isdecimal()}
    return cells.replace({cell: f"{number:.0f}" for cell, number in numbers.items() if number.is_integer()})


@dataclass(frozen=True)
class Outputs:
    """What a model gave for each image, with a column for each class, or one for the positive class."""

    values: np.ndarray  # (images, columns): logits or probabilities; NaN where a cell is empty
    are_logits: bool

    @classmethod
    def read(cls, sheet: Cells, columns: Sequence[str], options: AuditOptions, remarks: Remarks) -> Self:
        numbers = pd.DataFrame({header: numbers_in(sheet[header]) for header in columns})
        for header in columns:
            problem = f"{header} is {{}}, which is no number. Mend it, or name the right columns with --probability"
            refuse(numbers[header].isna() & ~unknown_in(sheet[header]), sheet[header], problem)
        if numbers.isna().all(axis=None):
            raise InputError(f"{sheet.name} has no number in {some(columns)}.")
        scale = options.scale
        if not scale:
            scale = _stated_scale(sheet, columns) or _guessed_scale(sheet, numbers, remarks)
        elif options.sheets > 1:  # it may be meant for another model's sheet
            scale = _scale_among_others(sheet, numbers, scale, remarks)

        if scale == "logit":
            extreme = int((numbers.abs() > SATURATED).any(axis=1).sum())
            if extreme:
                remarks.caution(
                    f"{sheet.name} has logits beyond ±{SATURATED:g} in {rows(extreme)}. As probabilities those round "
                    "to certainty and tie, which may lower the AUROC. If they are other scores, scale them down."
                )
            return cls(numbers.to_numpy().clip(-700, 700), True)
        probabilities = np.exp(numbers) if scale == "log" else numbers / 100 if scale == "percent" else numbers
        for header in columns:
            outside = (probabilities[header] < -SLACK) | (probabilities[header] > 1 + SLACK)
            problem = f"{header} is {{}}, which is no {scale}. Mend it or empty it, or give the right scale: {SCALES}"
            refuse(outside, sheet[header], problem.replace("no log", "no log-probability"))
        return cls(probabilities.to_numpy().clip(0, 1), False)

    @property
    def sum_to_one(self) -> np.ndarray:
        """For each image, allowing for probabilities that were rounded to two decimals."""
        return np.abs(self.values.sum(axis=1) - 1) <= min(0.1, 0.005 * self.values.shape[1] + SLACK)

    @property
    def are_a_softmax(self) -> bool:
        complete = ~np.isnan(self.values).any(axis=1)
        return not self.are_logits and complete.any() and bool(self.sum_to_one[complete].mean() >= MOSTLY)

    def of_classes(self) -> np.ndarray:
        """(images, classes) log-probabilities, where an image has one of the classes."""
        if self.values.shape[1] == 1:
            return self.of_findings()[:, 0]
        values = np.nan_to_num(self.values, nan=0.5)
        return values - np.logaddexp.reduce(values, axis=1, keepdims=True) if self.are_logits else _log(values)

    def of_findings(self) -> np.ndarray:
        """(images, findings, 2) log-probabilities of absent and present."""
        values = np.nan_to_num(self.values, nan=0.5)
        if self.are_logits:
            return -np.logaddexp(0, np.stack([values, -values], axis=2))
        return _log(np.stack([1 - values, values], axis=2))


def _log(probabilities: np.ndarray) -> np.ndarray:
    """A 0 becomes a number under all the others, so that the order stays and the cross-entropy is finite."""
    tiny = min(np.finfo(float).eps, probabilities[probabilities > 0].min(initial=1) / 2) or np.finfo(float).tiny
    return np.log(np.where(probabilities > 0, probabilities, tiny))


def _stated_scale(sheet: Cells, columns: Sequence[str]) -> Scale | None:
    """What the headers or a percent sign say."""
    words = {headers.word_and_class(header)[0] for header in columns}
    if words <= set(headers.LOGIT):
        return "logit"
    if words <= set(headers.LOG):
        return "log"
    signed = {header: sheet[header].str.endswith("%") for header in columns}
    if not any(cells.any() for cells in signed.values()):
        return "percent" if all(map(headers.PERCENT.search, columns)) else None
    for header in columns:
        unsigned = ~signed[header] & ~unknown_in(sheet[header]) & (sheet[header] != "0")
        refuse(unsigned, sheet[header], f"{header} is {{}}, while other cells end in %. Write them all in one way")
    return "percent"


def _shown_scale(numbers: pd.DataFrame) -> Scale | None:
    """Where a few values lie outside a scale, they are taken for slips."""
    values = numbers.to_numpy()[numbers.notna().to_numpy()]
    within = (values >= -SLACK) & (values <= 1 + SLACK)
    has_a_code = len(np.unique(values[~within])) == 1 and within.sum() > 5  # such as -1 or 999 for "none"
    if within.mean() >= MOSTLY or has_a_code:
        return "probability"
    if len(np.unique(values[values < 0])) > 1 or (values < 0).mean() > 0.2:
        return "logit"
    return "percent" if np.quantile(values, 0.999) >= PLAINLY_PERCENT and np.median(values) <= 100 else None


def _guessed_scale(sheet: Cells, numbers: pd.DataFrame, remarks: Remarks) -> Scale:
    scale, least, most = _shown_scale(numbers), np.nanmin(numbers), np.nanmax(numbers)
    if not scale:
        raise InputError(
            f"{sheet.name} has values from {least:g} to {most:g} in {some(list(numbers))}, so they are no "
            f"probabilities. Say what they are with {SCALES}."
        )
    if scale != "probability":
        remarks.caution(
            f"The values of {sheet.name} run from {least:.3g} to {most:.3g}, and are taken for {PLURALS[scale]}. "
            "If they are other scores, the calibration figures mean nothing. --scale says what they are."
        )
    return scale


def _scale_among_others(sheet: Cells, numbers: pd.DataFrame, given: Scale, remarks: Remarks) -> Scale:
    """A sheet keeps the scale that it shows, if all its values fit that. Logarithms look like logits."""

    def fits(scale: Scale) -> bool:
        least, most = SPANS[scale]
        return bool(least - SLACK <= np.nanmin(numbers) and np.nanmax(numbers) <= most + SLACK)

    stated = _stated_scale(sheet, list(numbers))
    own = stated or _shown_scale(numbers)
    if not own or own == given or not fits(own) or (not stated and given == "log" and fits(given)):
        return given
    remarks.caution(f"--scale {given} is not applied to {sheet.name}, whose values are taken for {PLURALS[own]}.")
    return own
