"""The optional measures of a pulled model, as its test took them."""

import logging
from dataclasses import replace

from orchestrator.export.model_data import ModelData
from trainables.data.dataset import ImageSet
from trainables.data.prepared import Prepared
from trainables.errors import InputError
from trainables.evaluation.measures import MEASURES, Found, Subject, measured
from trainables.evaluation.metric_names import SAMPLES
from trainables.evaluation.validation import MEASURED_IMAGES
from trainables.inference.model import Model

log = logging.getLogger(__name__)


def measured_again(model: Model, images: ImageSet, split: str, data: ModelData, moved: Prepared | None) -> Found:
    """`moved` is the model's own data, if that was found in a new place."""
    most = MEASURED_IMAGES if split == "val" else None
    subject = Subject(model.settings, model.net, images, model.others, start=model.start, most=most)
    found = measured(subject, MEASURES.keys() - {SAMPLES})
    if model.settings.samples and not model.others:
        manifest = data.manifest
        try:
            prepared = (moved or data.own()).for_trial(manifest.repeat, manifest.fold)
            trained_on = prepared.training(manifest.data.fraction, manifest.data.labelled)
            found |= measured(replace(subject, data=trained_on), [SAMPLES])
        except InputError as error:
            log.warning("Its samples are not judged, which takes the training images and the backbone. %s", error)
    return found
