"""The optional measures of a pulled model, as its test took them."""

import logging
from dataclasses import replace

from orchestrator.export.model_data import ModelData
from trainables.data.dataset import ImageSet
from trainables.data.prepared import Prepared
from trainables.errors import InputError
from trainables.evaluation.measures import Subject, measured
from trainables.evaluation.metric_names import ADVERSARIAL, SAMPLES, SHIFTED
from trainables.evaluation.validation import MEASURED_IMAGES
from trainables.inference.model import Model

log = logging.getLogger(__name__)


def measured_again(
    model: Model, images: ImageSet, split: str, data: ModelData, moved: Prepared | None
) -> dict[str, float]:
    """`moved` is the model's own data, if that was found in a new place."""
    most = MEASURED_IMAGES if split == "val" else None
    subject = Subject(model.settings, model.net, images, model.others, start=model.start, most=most)
    metrics = measured(subject, split, [ADVERSARIAL, SHIFTED])
    if model.settings.samples and not model.others:
        manifest = data.manifest
        try:
            prepared = (moved or data.own()).for_trial(manifest.repeat, manifest.fold)
            trained_on = prepared.training(manifest.data.fraction, manifest.data.labelled)
            metrics |= measured(replace(subject, data=trained_on), split, [SAMPLES])
        except InputError as error:
            log.warning("Its samples are not judged, which takes the training images and the backbone. %s", error)
    return metrics
