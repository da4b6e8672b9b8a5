"""What is measured of a model after each epoch. What takes time is measured only if it steers the search."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from trainables.data.dataset import TrainingData
from trainables.evaluation.evaluate import Evaluation, evaluate
from trainables.evaluation.fitted import fit, needs_fitting
from trainables.evaluation.measures import Subject, measured, named_in, values_of
from trainables.evaluation.metric_names import ADVERSARIAL, SAMPLES, SHIFTED
from trainables.methods.base import START, Method
from trainables.settings import Training

MEASURED_IMAGES = 200  # at most, in each optional measure
TIMED_IMAGES = 64


def in_training(settings: Training, method: Method, data: TrainingData, sample_backbone: Path | None = None) -> Subject:
    """The method's model as it stands, with the validation images."""
    state = method.state() if settings.sampling else {}
    start = {name: tensor for name, tensor in state.items() if name.startswith(START)}
    return Subject(settings, method.model, data.val.images, (), data, start, sample_backbone, MEASURED_IMAGES)


def validated(subject: Subject, steering: Collection[str], keep_features: bool = True) -> Evaluation:
    """`steering` names the metrics of the objective and of `require`."""
    settings, net, data = subject.settings, subject.net, subject.data
    assert data
    fitted = fit(settings, net, data, keep_features) if needs_fitting(steering) else None
    evaluation = evaluate(settings, net, data.classes, data.val, "val", fitted)
    if "val/loss" not in evaluation.metrics:  # it has diverged
        return evaluation
    found = measured(subject, named_in(steering))
    return replace(evaluation, metrics=evaluation.metrics | values_of(found, "val"))


def measuring_seconds(subject: Subject, steering: Collection[str], test_images: int) -> tuple[float, float]:
    """What the optional measures add to an epoch, and to a test, as judged from a few images."""
    attack, sampling = subject.settings.attack, subject.settings.sampling
    attacked = min(attack.images, test_images) if attack else 0
    in_test = {ADVERSARIAL: attacked, SHIFTED: attacked, SAMPLES: sampling.count if sampling else 0}
    epoch = test = 0.0
    for name, count in in_test.items():
        if count:
            started = time.perf_counter()
            measured(replace(subject, most=TIMED_IMAGES), [name])
            for_each = (time.perf_counter() - started) / min(count, TIMED_IMAGES)
            test += for_each * count
            epoch += for_each * min(count, MEASURED_IMAGES) * (name in named_in(steering))
    return epoch, test
