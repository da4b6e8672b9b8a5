"""A pulled model from Python: what `predict`, `evaluate`, `calibrate`, `export` and `sample` do."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.export.pulled import PulledModel
from orchestrator.export.site_calibration import calibrate_for_site
from orchestrator.report.spreadsheet import write_sheet
from search_spaces.schema import check_name
from trainables.errors import InputError
from trainables.evaluation.review import SHARE
from trainables.inference.onnx_export import export_onnx
from trainables.inference.policy import Options
from trainables.inference.predict import Screener
from trainables.private_files import private_file

Where = str | os.PathLike[str]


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
    ood: Mapping[str, Where] | None = None,
    calibrated: bool = False,
    predictions: Where | None = None,
    mc_dropout: int | None = None,
    allow_code: bool = False,
    store: Where | None = None,
) -> dict[str, float]:
    """A pulled model's metrics by their names, as `jemsweep evaluate --json` gives them.

    `predictions` names a CSV file, which gets a row for each image.
    """
    if split not in ("val", "test"):
        raise InputError(f"split is 'val' or 'test', not {split!r}.")
    added = {name: os.fspath(path) for name, path in (ood or {}).items()}
    for name in added:
        check_name(name, "ood")
    pulled = PulledModel(Path(folder), allow_code, mc_dropout, os.fspath(store) if store else None)
    metrics, images = pulled.evaluate(split, os.fspath(data) if data else None, added, calibrated)
    if predictions:
        write_sheet(Path(predictions), [list(images), *zip(*images.values(), strict=True)])
    return metrics


def calibrate(folder: Where, data: Where, to: Where, *, allow_code: bool = False) -> Path:
    """Writes a copy of a pulled model, with the calibration and thresholds of these labelled images."""
    calibrate_for_site(PulledModel(Path(folder), allow_code), os.fspath(data), Path(to))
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
    """Writes a PNG with `count` of a JEM's images of the class `name`, or of each class."""
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}.")
    png = PulledModel(Path(folder), allow_code).sample(name, count, steps, seed)
    private_file(Path(out)).write_bytes(png)
    return Path(out)
