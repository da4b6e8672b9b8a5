"""The only jobs that read test data: a winner's or a repeat's test, and the job that fits the baselines.

A fold is scored here too, on the part that it held out. It never meets the test data.
"""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from orchestrator.inputs.backbones import add_backbone
from orchestrator.inputs.loading import Inputs
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.predictions import Gallery, StoredPredictions, pack
from orchestrator.records.trial import Tested
from orchestrator.store.base import with_retries
from orchestrator.worker import galleries
from orchestrator.worker.protocol import Job, JobUpdate, TrialJob
from trainables.data.dataset import ImageSet, Split
from trainables.data.prepared import Prepared
from trainables.evaluation import baselines, forward, hiding
from trainables.evaluation.external import intervals_of, judged
from trainables.evaluation.figures import named
from trainables.evaluation.fitted import needs_fitting
from trainables.evaluation.measures import Subject, measuring, values_of
from trainables.evaluation.metric_names import EXTERNAL, HEADLINE, OOD_AUROC, UNSTEERED_AUROC
from trainables.evaluation.model_results import ModelResults, mean_ood_auroc
from trainables.evaluation.pixel_regression import regression
from trainables.evaluation.predictions import SplitPredictions
from trainables.evaluation.table import GroundTruth, PredictionTable
from trainables.inference.manifest import WEIGHTS
from trainables.inference.model import Model
from trainables.inference.policy import Options, Policy

SCREENED = 2000  # training images among which the most unusual are sought


def testing(job: TrialJob, inputs: Inputs, device: torch.device) -> Iterator[JobUpdate]:
    """The last update has the metrics. Those before it only show that the worker is alive."""
    prepared = inputs.prepared[job.task.model]
    model, data = _trained(job, prepared, device), job.training_data(prepared)
    if job.task.fold:
        yield _score_fold(job, model, data.val.images)
        return

    model = model.fit(data, job.keep_features)
    split, policy = replace(prepared.split("test"), positive=job.positive), Policy.of(Options(), model)
    val, tested = model.evaluate(replace(data.val, shifted={}), "val"), model.evaluate(split, "test")
    # The best epoch has recorded the other validation metrics.
    metrics = {name: value for name, value in val.metrics.items() if needs_fitting([name])} | tested.metrics
    flagged = SplitPredictions(
        familiar=policy.shown(tested.predictions.familiar),
        foreign={name: policy.shown(foreign) for name, foreign in tested.predictions.foreign.items()},
    )
    results = ModelResults(model.own_score, data.val.images.labels, val.predictions.familiar, flagged)
    stored = StoredPredictions(GroundTruth.of(split), results, _parameters(model))
    stored.calibration = str(model.fitted.calibration) if model.fitted else None

    for name, images in prepared.external_sets().items():
        external = model.evaluate(Split(images), f"{EXTERNAL}/{name}")
        stored.external[name] = PredictionTable.of(images, policy.shown(external.predictions.familiar), name)
        metrics |= external.metrics
    if not job.task.repeat:
        metrics |= hiding.hidden_metrics(model.settings, model.net, data, split.images)
        screened = _screened(prepared)
        stored.screening = forward.predict(model.settings, model.net, screened).scores["logpx"]
        stored.galleries = {"unusual": galleries.most_unusual(screened, stored.screening)}
        stored.galleries |= galleries.explained(model.net, split.images, flagged.familiar)
        stored.galleries |= galleries.changed(model, split.images, flagged.familiar)

    backbone, last_update = inputs.sample_backbone(job.task.model, job.settings), time.monotonic()
    for found in measuring(Subject(model.settings, model.net, split.images, (), data, model.start, backbone)):
        stored.measures |= found
        if time.monotonic() - last_update > job.pulse:
            yield JobUpdate(done=False)
            last_update = time.monotonic()
    metrics |= values_of(stored.measures, "test")

    fitted = model.fitted_file()
    _store(job, job.records.fitted_key(job.task.trial, job.key), fitted)
    _store(job, job.records.predictions_key(job.task.trial, job.key), pack({"": stored}))
    intervals, digest = _intervals(stored, split, model.classes), hashlib.sha256(fitted).hexdigest()
    yield JobUpdate(done=True, tested=Tested(job.key, metrics, intervals, _reviewed(stored), fitted=digest))


def fit_baselines(job: Job, prepared: Prepared) -> JobUpdate:
    data, split, screened = prepared.training(), prepared.split("test"), _screened(prepared)
    ground_truth, started = GroundTruth.of(split), time.monotonic()
    linear = StoredPredictions(ground_truth, *regression(data, split), seconds=time.monotonic() - started)
    classes, means = hiding.class_means(data.train, data.task)
    linear.galleries = {
        "examples": galleries.examples(screened, data.task),
        "means": Gallery(classes, means, classes, []),
    }
    found = {"regression": linear}
    for name in baselines.PIXEL_SCORES:
        results, scores = baselines.detection(name, data.train, split, screened)
        found[name] = StoredPredictions(ground_truth, results, screening=scores)
        found[name].galleries = {"unusual": galleries.most_unusual(screened, scores)}
    _store(job, job.records.baselines_key(job.key), pack(found))
    return JobUpdate(done=True)


def _score_fold(job: TrialJob, model: Model, held_out: ImageSet) -> JobUpdate:
    evaluation = model.evaluate(Split(held_out), "val")
    results = ModelResults(model.own_score, held_out.labels, evaluation.predictions.familiar, evaluation.predictions)
    stored = StoredPredictions(GroundTruth.of_images(held_out), results, _parameters(model))
    _store(job, job.records.predictions_key(job.task.trial, job.key), pack({"": stored}))
    return JobUpdate(done=True, tested=Tested(job.key, evaluation.metrics))


def _trained(job: TrialJob, prepared: Prepared, device: torch.device) -> Model:
    """With the trial's best weights."""

    def fetch(folder: Path) -> Path:
        assert job.weights
        checkpoints = Checkpoints(job.records, job.task.trial)
        weights = checkpoints.fetch(job.weights.checkpoint, WEIGHTS, job.weights.sha256, folder)
        add_backbone(job.records, weights)
        return weights

    with TemporaryDirectory() as folder:
        weights = with_retries(partial(fetch, Path(folder)), job.timeouts.store)
        model = Model.from_weights(weights, job.settings, prepared.classes, prepared.data.shape, prepared.task, device)
    return replace(model, positive=job.positive)


def _parameters(model: Model) -> int:
    """A frozen backbone's too, which are no part of the network's state."""
    backbone = model.net.encoder.extractor.parameters() if model.net.encoder else ()
    return sum(weight.numel() for weight in (*model.net.parameters(), *backbone))


def _reviewed(stored: StoredPredictions) -> dict[str, float]:
    """The share of each set that `predict` sends to review, and under `SET/foreign` the share that it calls foreign."""
    sets = {"test": stored.results.test.familiar}
    sets |= {f"ood/{name}": foreign for name, foreign in stored.results.test.foreign.items()}
    sets |= {f"{EXTERNAL}/{name}": table.predictions for name, table in stored.external.items()}
    shares: dict[str, float] = {}
    for name, predictions in sets.items():
        foreign, unsure = predictions.flags["foreign"], predictions.flags["unsure"]
        shares |= {name: float((foreign | unsure).mean()), f"{name}/foreign": float(foreign.mean())}
    return shares


def _intervals(stored: StoredPredictions, split: Split, classes: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Of the headline metrics, the optional measures, and the figures by which an external set is judged."""
    results = stored.results
    estimates = results.estimates(stored.ground_truth) | stored.measures
    for name, ood_sets in ((UNSTEERED_AUROC, split.unsteered), (OOD_AUROC, tuple(split.ood))):
        mean = mean_ood_auroc(estimates, ood_sets, results.own_score)
        if mean:
            estimates[name] = mean
    shown = (*HEADLINE, "calibrated/ece", *(f"ood/{name}/combined/auroc" for name in split.ood), *stored.measures)
    intervals = {f"test/{name}": estimates[name].interval() for name in shown if name in estimates}
    sets = {
        f"{EXTERNAL}/{name}": results.estimates_on(one.about(split.positive)) for name, one in stored.external.items()
    }
    for prefix, own in {"test": estimates, **sets}.items():
        intervals |= intervals_of(named(judged(own), classes, prefix))
    return intervals


def _screened(prepared: Prepared) -> ImageSet:
    """The same images for every model, whatever share of the data it was trained on."""
    return prepared.training().train.some(SCREENED)


def _store(job: Job, key: str, content: bytes) -> None:
    with_retries(partial(job.write, key, content), job.timeouts.store)
