"""Many tools write the predicted class and their confidence in it, which is no one class's probability."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from orchestrator.audit import headers
from orchestrator.audit.cells import MOST_CLASSES, Cells
from orchestrator.audit.columns import Family, LabelColumns
from orchestrator.audit.names import class_key, finding_key, unquoted
from orchestrator.audit.numbers import Outputs, as_plain_numbers
from orchestrator.audit.options import AuditOptions, Remarks
from trainables.data.labels import ABSENT, PRESENT
from trainables.data.sheets.columns import missing_labels
from trainables.data.sheets.marks import marks_in
from trainables.data.sheets.words import in_order, is_healthy, positive_class
from trainables.errors import InputError

DECISION = re.compile(
    r"(?i)pred|y.?hat|top|argmax|decision|guess|call|scored|output|result|model|inferred|(?<![a-z])ai\b"
)
SCORING = re.compile(r"(?i)correct|right|wrong|error")  # as in `prediction_correct`
ROUNDED = 0.99  # of 1, which is as low as rounding to two decimals may carry it
FLAT = 0.05  # of the way from the least value to 1. Values that span less are a constant guess, whatever they are
SEEMS = (
    "{} seems to be the confidence in {}, whichever class that is. An audit needs a class's own probability. "
    "Add a column of that for each class, and name it with --probability."
)
IF_NOT = "If it is one class's probability, say so with --scale probability or percent."


def without_confidences(
    sheet: Cells, probabilities: Family, outputs: Outputs, labels: LabelColumns, options: AuditOptions, remarks: Remarks
) -> tuple[Family, Outputs]:
    """With one class's probability in place of each confidence. Of more than two classes, that cannot be known."""
    taken = {*probabilities.values(), labels.of_names if labels.sheet is sheet else None}
    free = [header for header in sheet.headers if header not in taken and not headers.is_among(header, headers.FACTS)]
    worded = [header for header in free if DECISION.search(header) and not SCORING.search(header)]
    is_told = outputs.are_logits or options.scale in ("probability", "percent")
    family, values, is_alone = {}, outputs.values.copy(), len(probabilities) == 1
    for (name, header), own in zip(probabilities.items(), values.T, strict=True):
        is_unnamed = is_alone and class_key(name) not in labels.classes
        classes = labels.count if is_unnamed else 2
        decisions = _decisions_among(sheet, [one for one in worded if is_alone or _is_about(one, name)], own, labels)
        column, shares = f"In {sheet.name}, {header}", expit(own) if outputs.are_logits else own
        if decisions is not None and _is_confidence(column, shares, decisions, classes, is_told):
            if outputs.are_logits:  # the other class's logit is not known
                raise InputError(SEEMS.format(column, decisions.name))
            subject, is_it = _one_class_among(decisions, name)
            own[:] = np.where(decisions == "", np.nan, np.where(is_it, own, 1 - own))
            name = subject if is_unnamed else name
            remarks.caution(
                f"{column} is the confidence in {decisions.name}, whichever class that is. "
                "It is turned into the probability of one class."
            )
        elif decisions is None and is_unnamed and not is_told and _is_never_low(own, classes):
            raise InputError(
                f"{column} is never under {np.nanmin(own):.2g}, so it may be the confidence in the "
                f"predicted class. If it is, give the column of that class the header `predicted`. {IF_NOT}"
            )
        family[name] = header
    return family, replace(outputs, values=values)


def _is_about(header: str, finding: str) -> bool:
    found = headers.named_by(header, headers.PREDICTED_CLASS)
    return found is not None and finding_key(found[1]) == finding_key(finding)


def _decisions_among(sheet: Cells, columns: list[str], values: np.ndarray, labels: LabelColumns) -> pd.Series | None:
    """The first of these columns that holds classes, with "" where a row has none, or has no value."""
    for header in columns:
        cells = sheet[header]
        if cells.nunique() > MOST_CLASSES:
            continue
        cells = as_plain_numbers(cells.map(unquoted)).mask(missing_labels(cells) | np.isnan(values), "")
        distinct = pd.Series([cell for cell in cells.unique() if cell], dtype=str)
        are_known = distinct.map(class_key).isin(labels.classes) | marks_in(distinct).notna()
        if are_known.mean() > 0.5 or (len(distinct) <= 2 and any(map(is_healthy, distinct))):
            return cells
    return None


def _is_confidence(column: str, values: np.ndarray, decisions: pd.Series, classes: int, is_told: bool) -> bool:
    """A probability is high where its class is the predicted one, and low elsewhere. A confidence is never low."""
    by_class = pd.Series(values).groupby(decisions.map(class_key).mask(decisions == "").to_numpy())
    least, most = by_class.min().sort_values(), by_class.max()
    by_threshold = len(least) == 2 and most[least.index[0]] <= least.iloc[1]  # as a probability would give them
    classes = 2 if by_threshold else max(classes, len(least))
    if classes <= 2 and not by_threshold:  # the sum also holds where the decisions were made at another value than 0.5
        return least.sum() >= ROUNDED if len(least) == 2 else _is_never_low(values, 2)
    if _is_never_low(values, classes) and (len(least) > 2 or not is_told):
        raise InputError(SEEMS.format(column, decisions.name) + (f" {IF_NOT}" if len(least) <= 2 else ""))
    return False


def _is_never_low(values: np.ndarray, classes: int) -> bool:
    """The likeliest class has at least an even share."""
    least, most = np.nanmin(values), np.nanmax(values)
    return bool(least >= ROUNDED / max(2, classes) and most - least > FLAT * (1 - least))


def _one_class_among(decisions: pd.Series, name: str) -> tuple[str, np.ndarray]:
    """The class whose probability to give, and where it is the predicted one. "" leaves it to the labels to name."""
    keys, marks = decisions.map(class_key), marks_in(decisions)
    classes = in_order(decisions[(decisions != "") & ~keys.duplicated()])
    if name and class_key(name) in set(keys):
        subject = name
    elif len(classes) == 1 and (is_healthy(classes[0]) or (marks == ABSENT).any()):
        return "", np.zeros(len(keys), bool)
    else:
        subject = positive_class(classes) or next(iter(decisions[marks == PRESENT]), classes[-1])
    return subject, (keys == class_key(subject)).to_numpy()
