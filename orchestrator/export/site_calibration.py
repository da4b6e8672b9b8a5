"""`calibrate`: a copy of a pulled model whose calibration and thresholds come from a site's own labelled images."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orchestrator.export.folder import files_of, move_in, replaced_by, staging_for
from orchestrator.export.pulled import PulledModel
from trainables.data.dataset import ImageSet
from trainables.errors import InputError, some
from trainables.evaluation import figures
from trainables.evaluation.calibration import FEWEST, Calibrator
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import Review
from trainables.evaluation.table import PredictionTable
from trainables.inference.manifest import FITTED, ModelManifest
from trainables.inference.model import Model

log = logging.getLogger(__name__)

ENOUGH = 100  # images with a class, and without it: the usual least number for judging a calibration
COMPARED = ("ece", "brier", "loss")


@dataclass(frozen=True)
class SiteCalibration:
    """What `calibrate` did. The metrics are on the site's images, on which the second were also fitted."""

    images: int
    calibration: str  # in words
    before: dict[str, float]  # with the calibration that the model had, if any
    after: dict[str, float]
    warnings: list[str]


def calibrate_for_site(pulled: PulledModel, data: str, to: Path, labels: Mapping[str, str]) -> SiteCalibration:
    if to.resolve() == pulled.folder.resolve():
        raise InputError(f"--to names another folder than {pulled.folder}, which stays as it is.")
    earlier = replaced_by(pulled.manifest, to, calibrated=True)
    site = pulled.other_sets.to_calibrate_on(data, labels)
    images = site.images(classes=pulled.manifest.classes)
    warnings = _too_few(pulled.model, images, data)
    for warning in warnings:
        log.warning(warning)

    model = pulled.model.refit(images)
    assert model.fitted
    manifest = replace(_without_outdated_figures(pulled.manifest), calibrated_on=tuple(site.rows["digest"]))
    if not model.detectors:
        manifest = replace(manifest, review=Review.fit(model.predict(images).scores, model.own_score))
    with staging_for(to) as staged:
        for name in files_of(manifest):
            if (pulled.folder / name).exists():
                shutil.copyfile(pulled.folder / name, staged / name)
        (staged / FITTED).write_bytes(model.fitted_file(site=data))
        move_in(staged, to, manifest.with_fitted(staged / FITTED), earlier)

    raw, calibration = model.fitted.log_probabilities, model.fitted.calibration
    before = _metrics(images, raw, pulled.model.fitted.calibration if pulled.model.fitted else None)
    return SiteCalibration(len(images), str(calibration), before, _metrics(images, raw, calibration), warnings)


def _too_few(model: Model, images: ImageSet, data: str) -> list[str]:
    """Warnings of classes with too few images. It raises if no class has enough to fit anything."""
    truth = model.task.truth(images.labels)
    present, absent = (truth == 1).sum(axis=0), (truth == 0).sum(axis=0)
    counted = np.minimum(present, absent) if model.task.multilabel else present

    def listed(which: np.ndarray) -> str:
        return some([f"{model.classes[number]} ({counted[number]})" for number in np.flatnonzero(which)], 14)

    if (np.minimum(present, absent) < FEWEST).all():
        raise InputError(
            f"{data} has too few images to calibrate on: {listed(counted < ENOUGH)}. A class needs at least {FEWEST} "
            f"images with it and {FEWEST} without, and about {ENOUGH} of each to be sound."
        )
    if (counted >= ENOUGH).all():
        return []
    return [
        f"Warning: {data} has too few images for a sound calibration of {listed(counted < ENOUGH)}. "
        f"Expect rough probabilities and thresholds until it has about {ENOUGH} with each class, and as many without."
    ]


def _without_outdated_figures(manifest: ModelManifest) -> ModelManifest:
    """The sweep measured some of them with the calibration and the thresholds that are now replaced."""
    outdated = {"calibrated", "combined", "sensitivity", "specificity", "ppv", "npv"}
    metrics = {name: value for name, value in manifest.metrics.items() if not outdated & set(name.split("/"))}
    intervals = {name: interval for name, interval in manifest.intervals.items() if name in metrics}
    return replace(manifest, metrics=metrics, intervals=intervals, reviewed={})


def _metrics(images: ImageSet, raw: np.ndarray, calibration: Calibrator | None) -> dict[str, float]:
    predictions = Predictions(calibration.apply(raw) if calibration else raw, {})
    found = figures.metrics_of(PredictionTable.of(images, predictions))
    return {name: found[name] for name in COMPARED if name in found}
