"""Fits detectors and a calibration for a model that has none: a trial that did not win, or an ensemble."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator.export.model_data import ModelData
from orchestrator.inputs.loading import find_code
from search_spaces.schema import SweepFile
from trainables.data.dataset import ImageSet
from trainables.errors import InputError, some
from trainables.evaluation import forward
from trainables.inference.manifest import FITTED, ModelManifest
from trainables.inference.model import Model
from trainables.inference.permission import code_to_predict
from trainables.settings.parsing import parse_training

log = logging.getLogger(__name__)

WITHOUT = (
    "%s is pulled without detectors and calibration, so its review is weaker. Fitting them %s "
    "Pull it again once that is mended."
)


def fit_pulled(folder: Path, manifest: ModelManifest, sweep: SweepFile, allow_code: bool) -> None:
    """Writes them beside the weights. The weights are of use without them, so a lack of the data only warns."""
    references = code_to_predict(parse_training(manifest.settings))
    if references and not allow_code:
        log.warning(WITHOUT, manifest.trial, f"runs your own code ({some(references)}), which needs --allow-code.")
        return
    log.warning("Fitting detectors and calibration for %s, on the sweep's data.", manifest.name)
    try:
        if allow_code:
            find_code(sweep.code)
        trainings = ModelData(manifest, folder, allow_code, manifest.store).trainings()
        model = Model.load(folder, manifest, allow_code).fit(trainings[0], sweep.keep_features)
    except InputError as error:
        log.warning(WITHOUT, manifest.trial, f"failed: {error}")
        return
    if model.others:
        model = _calibrated_as_one(model, [data.val.images for data in trainings])
    (folder / FITTED).write_bytes(model.fitted_file())


def _calibrated_as_one(model: Model, held_out: list[ImageSet]) -> Model:
    """On the validation images, if all members held the same ones out.

    Otherwise no image is new to all of them, so each member predicts its own, and those predictions are pooled.
    """
    assert model.fitted
    if all(np.array_equal(images.rows, held_out[0].rows) for images in held_out):
        return model.refit(held_out[0])
    members = zip((model.net, *model.others), held_out, strict=True)
    log_p = np.concatenate([forward.predict(model.settings, net, images).log_probabilities for net, images in members])
    labels = np.concatenate([images.labels for images in held_out])
    # Each set numbers its patients from 0.
    patients = np.concatenate([images.patients * len(held_out) + number for number, images in enumerate(held_out)])
    return replace(model, fitted=model.fitted.calibrated_on(log_p, labels, patients))
