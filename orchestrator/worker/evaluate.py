"""The only jobs that read test data: a winner's or a repeat's test, and the job that fits the baselines."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.predictions import Gallery, StoredPredictions, pack
from orchestrator.records.sweep import Tested
from orchestrator.store.base import with_retries
from orchestrator.worker.protocol import Job, JobUpdate, TrialJob
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.data.prepared import Prepared
from trainables.evaluation import baselines
from trainables.evaluation.gradcam import grad_cam
from trainables.evaluation.metric_names import HEADLINE, OOD_AUROC, UNSTEERED_AUROC
from trainables.evaluation.model_results import GroundTruth, ModelResults, mean_ood_auroc
from trainables.evaluation.ood_scores import pixels
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import Review
from trainables.inference.manifest import WEIGHTS
from trainables.inference.model import Model

SCREENED = 2000  # training images among which the most unusual are sought
SHOWN = 8  # images in a gallery


def test(job: TrialJob, prepared: Prepared, device: torch.device) -> JobUpdate:
    assert job.weights
    split, val = prepared.split("test"), prepared.for_repeat(job.split_seed, job.task.repeat).split("val").images
    with TemporaryDirectory() as folder:
        fetch = partial(
            Checkpoints(job.records, job.task.trial).fetch, job.weights.checkpoint, WEIGHTS, job.weights.sha256
        )
        weights = with_retries(partial(fetch, Path(folder)), job.timeouts.store)
        model = Model.from_weights(weights, job.settings, prepared.classes, split.images.shape, device)
    evaluation = model.evaluate(split, "test")
    results = ModelResults(model.own_score, val.labels, model.predict(val), evaluation.predictions)
    parameters = sum(weight.numel() for weight in model.net.parameters())
    stored = StoredPredictions(GroundTruth.of(split), results, parameters)
    if not job.task.repeat:
        screened = _screened(prepared)
        stored.screening = model.predict(screened).scores["logpx"]
        stored.galleries = {"unusual": _most_unusual(screened, stored.screening)}
        stored.galleries |= _explained(model, split.images, evaluation.predictions.familiar)
    _store(job, job.records.predictions_key(job.task.trial, job.key), {"": stored})

    estimates, thresholds = results.estimates(stored.ground_truth), Review.fit(results.val.scores, model.own_score).at()
    sets = {"test": results.test.familiar} | {f"ood/{name}": found for name, found in results.test.foreign.items()}
    for name, ood_sets in ((UNSTEERED_AUROC, split.unsteered), (OOD_AUROC, tuple(split.ood))):
        mean = mean_ood_auroc(estimates, ood_sets, model.own_score)
        if mean:
            estimates[name] = mean
    intervals = {f"test/{name}": estimates[name].interval() for name in HEADLINE if name in estimates}
    reviewed = {name: thresholds.share(predictions.scores) for name, predictions in sets.items()}
    return JobUpdate(done=True, tested=Tested(job.key, evaluation.metrics, intervals, reviewed, parameters))


def fit_baselines(job: Job, prepared: Prepared) -> JobUpdate:
    data, split, screened = prepared.training(), prepared.split("test"), _screened(prepared)
    ground_truth, started = GroundTruth.of(split), time.monotonic()
    regression = StoredPredictions(ground_truth, *baselines.regression(data, split), seconds=time.monotonic() - started)
    labels = screened.labels
    examples = np.concatenate(
        [np.flatnonzero(labels == label)[: max(1, 16 // len(data.classes))] for label in np.unique(labels)]
    )
    regression.galleries = {"examples": Gallery.of(screened, examples)}
    found = {"regression": regression}
    for name, detector in pixels.detectors(data.train).items():
        scores = detector(pixels.flat(screened))
        found[name] = StoredPredictions(ground_truth, baselines.detection(name, detector, split), screening=scores)
        found[name].galleries = {"unusual": _most_unusual(screened, scores)}
    _store(job, job.records.baselines_key(job.key), found)
    return JobUpdate(done=True)


def _screened(prepared: Prepared) -> ImageSet:
    """The same images for every model, whatever share of the data it was trained on."""
    return prepared.training().train.some(SCREENED)


def _most_unusual(images: ImageSet, scores: np.ndarray) -> Gallery:
    return Gallery.of(images, np.argsort(scores, kind="stable")[:SHOWN])


def _explained(model: Model, images: ImageSet, predictions: Predictions) -> dict[str, Gallery]:
    """Grad-CAM on the surest right and wrong predictions, with the classes taking turns."""
    predicted, order = predictions.probabilities.argmax(axis=1), np.argsort(-predictions.scores["msp"], kind="stable")
    galleries = {}
    for name, right in (("right", True), ("wrong", False)):
        among = order[(predicted == images.labels)[order] == right]
        turn = np.zeros(len(among))
        for label in np.unique(predicted[among]):
            turn[predicted[among] == label] = np.arange((predicted[among] == label).sum())
        chosen = among[np.argsort(turn, kind="stable")[:SHOWN]]
        if len(chosen):
            device = model.net.device
            heat = grad_cam(
                model.net, scaled(images.take(chosen), device), torch.as_tensor(predicted[chosen]).to(device)
            )
            if heat is not None:
                galleries[name] = Gallery.of(images, chosen, heat.cpu().numpy())
    return galleries


def _store(job: Job, key: str, stored: dict[str, StoredPredictions]) -> None:
    with_retries(partial(job.records.store.write, key, pack(stored)), job.timeouts.store)
