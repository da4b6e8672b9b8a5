"""The report on predictions that any tool has made."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from orchestrator.audit import run
from orchestrator.audit.options import AuditOptions, Blank, Scale, Uncertain
from orchestrator.audit.result import Audit
from trainables.errors import InputError

log = logging.getLogger("orchestrator.audit")

Sheet: TypeAlias = pd.DataFrame | str | PathLike[str]
Columns = str | Sequence[str]


def audit(
    predictions: Sheet | Sequence[Sheet] | Mapping[str, Sheet],
    *,
    label: Columns = (),
    probability: Columns = (),
    patient: str | None = None,
    group: Columns = (),
    split: str | None = None,
    labels: Sheet | None = None,
    on: str | None = None,
    positive: str | int | None = None,
    scale: Scale | None = None,
    multilabel: bool = False,
    uncertain: Uncertain | None = None,
    blank: Blank | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    threshold: float | None = None,
    out: str | PathLike[str] | None = None,
    tables: str | PathLike[str] | None = None,
) -> Audit:
    """The twin of `jemsweep audit`, for a DataFrame or a file, or for several of them by the models' names.

    found = jemsweep.audit(frame, label="truth", probability="risk", group="site", out="report.html")
    found.metrics["auroc"], found.intervals["group/site/north/auroc"]
    """
    options = AuditOptions.among(locals())
    if tables and not out:
        raise InputError("`tables` is written beside the report, so give `out` too.")
    found = run.audit(_by_name(predictions), None if labels is None else _source(labels), options)
    for warning in (*found.alarms, *found.cautions):
        log.warning("%s", warning)
    if out:
        found.write(out, tables)
    return found


def _by_name(predictions: Sheet | Sequence[Sheet] | Mapping[str, Sheet]) -> dict[str, run.Source]:
    if isinstance(predictions, Mapping):
        return {str(name): _source(sheet) for name, sheet in predictions.items()}
    sources = list(map(_source, predictions)) if isinstance(predictions, list | tuple) else [_source(predictions)]
    paths = [source for source in sources if isinstance(source, Path)]
    if len(paths) == len(sources):
        return run.named(paths)
    return {"predictions": sources[0]} if len(sources) == 1 else {f"model {n}": one for n, one in enumerate(sources, 1)}


def _source(sheet: object) -> run.Source:
    if isinstance(sheet, pd.DataFrame):
        return sheet
    if isinstance(sheet, str | PathLike):
        return Path(sheet)
    raise InputError(
        f"An audit takes a DataFrame or a file's path, not a {type(sheet).__name__}. "
        "For arrays, use pd.DataFrame({'label': labels, 'probability': probabilities})."
    )
