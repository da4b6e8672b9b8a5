"""A pulled model from Python: what `predict`, `evaluate`, `calibrate`, `export`, `sample` and `explain` do."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from orchestrator.export.explaining import explain_images
from orchestrator.export.pulled import PulledModel
from orchestrator.export.samples import write_samples
from orchestrator.export.scoring import ScoringOptions, score
from orchestrator.export.site_calibration import calibrate_for_site
from orchestrator.report.counterfactuals import check_format, write_picture
from orchestrator.report.spreadsheet import write_sheet
from search_spaces.schema import check_name
from trainables.errors import InputError
from trainables.evaluation.counterfactuals import SURE, Counterfactual
from trainables.evaluation.review import SHARE
from trainables.inference.image_list import Images
from trainables.inference.onnx_export import export_onnx
from trainables.inference.policy import Options
from trainables.inference.predict import Screener

Where = str | os.PathLike[str]


class Metrics(dict[str, float]):
    """Metrics by their names. `intervals` has the two ends of their 95% intervals, by the same names."""

    intervals: dict[str, tuple[float, float]]


def load(
    folder: Where,
    *,
    review: float = SHARE,
    min_confidence: float | None = None,
    min_familiarity: float | None = None,
    calibrated: bool = False,
    prevalence: Mapping[str, float] | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    positive: str | None = None,
    mc_dropout: int | None = None,
    allow_code: bool = False,
) -> Screener:
    """A pulled model. Its `predict(images)` gives the rows of `jemsweep predict` as a pandas frame."""
    options = Options(
        review=review,
        min_confidence=min_confidence,
        min_familiarity=min_familiarity,
        calibrated=calibrated,
        prevalence={str(name): share for name, share in (prevalence or {}).items()},
        sensitivity=sensitivity,
        specificity=specificity,
        positive=None if positive is None else str(positive),
    )
    return PulledModel(Path(folder), allow_code, mc_dropout).screener(options)


def evaluate(
    folder: Where,
    *,
    split: str = "test",
    data: Where | None = None,
    labels: Mapping[Any, Any] | None = None,
    ood: Mapping[str, Where] | None = None,
    calibrated: bool = False,
    sensitivity: float | None = None,
    specificity: float | None = None,
    predictions: Where | None = None,
    mc_dropout: int | None = None,
    allow_code: bool = False,
    store: Where | None = None,
) -> Metrics:
    """A pulled model's metrics by their names, as `jemsweep evaluate --json` gives them.

    `labels` is `{THEIRS: OURS}`, for the classes of `data`. `predictions` names a CSV file with a row for each image.
    """
    options = ScoringOptions(
        split=split,
        data=os.fspath(data) if data else None,
        labels=_as_text(labels),
        ood={name: os.fspath(path) for name, path in (ood or {}).items()},
        calibrated=calibrated,
        sensitivity=sensitivity,
        specificity=specificity,
    )
    for name in options.ood:
        check_name(name, "ood")
    found = score(PulledModel(Path(folder), allow_code, mc_dropout, os.fspath(store) if store else None), options)
    if predictions:
        write_sheet(Path(predictions), found.rows())
    metrics = Metrics(found.metrics)
    metrics.intervals = found.intervals
    return metrics


def calibrate(
    folder: Where, data: Where, to: Where, *, labels: Mapping[Any, Any] | None = None, allow_code: bool = False
) -> Path:
    """Writes a copy of a pulled model, with the calibration and thresholds of these labelled images."""
    calibrate_for_site(PulledModel(Path(folder), allow_code), os.fspath(data), Path(to), _as_text(labels))
    return Path(to)


def export(folder: Where, to: Where, *, allow_code: bool = False) -> Path:
    """Writes a pulled model as an ONNX file, and checks it with ONNX Runtime."""
    pulled = PulledModel(Path(folder), allow_code)
    export_onnx(pulled.model, pulled.manifest, Path(to))
    return Path(to)


def sample(
    folder: Where,
    out: Where,
    *,
    name: str | None = None,
    count: int = 8,
    steps: int | None = None,
    seed: int = 0,
    allow_code: bool = False,
) -> Path:
    """Writes `count` of a JEM's images of the class `name`, or of each class: as one PNG, or into a folder."""
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}.")
    write_samples(PulledModel(Path(folder), allow_code).model, os.fspath(out), name, count, steps, seed)
    return Path(out)


def explain(
    folder: Where,
    images: Images | Iterable[Images],
    out: Where | None = None,
    *,
    name: str,
    probability: float = SURE,
    absent: bool = False,
    allow_code: bool = False,
) -> list[Counterfactual]:
    """For each image, the least change that gives the class `name` this probability. `out` gets the picture.

    Each has the pixels `original`, `changed` and `difference`, the probabilities `before` and `after`, and `reached`.
    """
    if out:
        check_format(Path(out))
    pulled = PulledModel(Path(folder), allow_code)
    rows = explain_images(pulled, images, str(name), probability, absent, Path(out) if out else None)
    if out:
        write_picture(Path(out), rows, pulled.model.classes)
    return [found for _, found in rows]


def _as_text(labels: Mapping[Any, Any] | None) -> dict[str, str]:
    return {str(theirs): str(ours) for theirs, ours in (labels or {}).items()}
