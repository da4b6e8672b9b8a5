"""A trained model: it predicts, is scored, and if it is a JEM, draws images."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from trainables.data.dataset import ImageSet, Shape, Split, TrainingData
from trainables.data.sheets.words import folded
from trainables.errors import InputError, suggestion
from trainables.evaluation import fitted as fitting
from trainables.evaluation import forward
from trainables.evaluation.counterfactuals import SURE, Counterfactual
from trainables.evaluation.evaluate import Evaluation, evaluate, table_metrics
from trainables.evaluation.fitted import Fitted
from trainables.evaluation.least_change import least_changes
from trainables.evaluation.model_results import SENSITIVITY, ModelResults
from trainables.evaluation.ood_scores.detectors import COMBINED, Detectors
from trainables.evaluation.operating_points import USUAL_GOAL, Goal
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import PredictionTable
from trainables.inference.manifest import FITTED, FittedSummary, ModelManifest, verified, verified_weights
from trainables.inference.permission import check_allowed, code_to_draw, code_to_evaluate, code_to_predict
from trainables.methods.base import State
from trainables.methods.building import restored
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import McDropout, Training
from trainables.settings.own_code import warn_if_changed
from trainables.settings.parsing import parse_training, to_json
from trainables.tasks import Task
from trainables.training.trainer import default_device


@dataclass(frozen=True)
class Model:
    """A network with its trained weights, and the settings by which its method predicts."""

    settings: Training
    classes: tuple[str, ...]
    shape: Shape
    net: Predictor
    start: State  # the Gaussians from which a JEM's chains began, if any
    fitted: Fitted | None = None  # its detectors and calibration
    others: tuple[Predictor, ...] = ()  # the other members of an ensemble of folds or repeats
    positive: int | None = None  # the number of the positive class
    sensitivity: float | None = SENSITIVITY  # at which a finding is called. With none, it is called from a half
    allow_code: bool = True  # whether it may run the user's metrics and sampler

    @classmethod
    def from_weights(
        cls, file: Path, settings: Training, classes: tuple[str, ...], shape: Shape, task: Task, device: torch.device
    ) -> Self:
        settings, net, start = restored(file, settings, shape, task, device)
        return cls(settings, classes, shape, net, start)

    @classmethod
    def load(cls, folder: Path, manifest: ModelManifest, allow_code: bool = False) -> Self:
        settings = parse_training(manifest.settings)
        check_allowed(code_to_predict(settings), allow_code, folder)
        warn_if_changed(settings.references, manifest.code, f"the model in {folder}")
        files = [verified_weights(folder, manifest)]
        files += [verified(folder / member.file, member.sha256) for member in manifest.members[1:]]
        model, *others = (
            cls.from_weights(file, settings, manifest.classes, manifest.shape, manifest.task, default_device())
            for file in files
        )
        if manifest.fitted:
            stored = verified(folder / FITTED, manifest.fitted.sha256).read_bytes()
            model = replace(model, fitted=Fitted.from_bytes(stored, settings), sensitivity=manifest.fitted.sensitivity)
        for other in others:
            other.net.encoder = model.net.encoder  # one frozen backbone serves all the heads
        nets = tuple(other.net for other in others)
        return replace(model, others=nets, positive=manifest.positive, allow_code=allow_code)

    @property
    def task(self) -> Task:
        return self.net.task

    @property
    def own_score(self) -> str:
        return method_of(self.settings).own_score

    @property
    def detectors(self) -> Detectors | None:
        return self.fitted.detectors if self.fitted else None

    def number_of(self, name: str) -> int:
        """Of a class or finding, in any spelling."""
        if name in self.classes:
            return self.classes.index(name)
        numbers = {folded(own): number for number, own in enumerate(self.classes)}
        if folded(name) not in numbers:
            raise InputError(f"The model has no class {name!r}. {suggestion(name, self.classes)}")
        return numbers[folded(name)]

    def fitted_for(self, option: str) -> Fitted:
        """Its calibration and held-out predictions, which that option needs."""
        if not self.fitted:
            raise InputError(
                f"{option} needs a calibration, and this model was pulled without one. Pull it again where its data "
                "is, or fit one with `jemsweep calibrate DIR --data PATH --to DIR2`."
            )
        return self.fitted

    def fit(self, data: TrainingData, keep_features: bool) -> Self:
        """With detectors and a calibration. `data` is what it was trained and validated on."""
        return replace(self, fitted=fitting.fit(self.settings, self.net, data, keep_features))

    def refit(self, held_out: ImageSet) -> Self:
        """With the calibration and thresholds of these labelled images. The detectors stay as they are."""
        fitted = fitting.fit_held_out(self.settings, self.net, self.detectors, held_out)
        if self.others:
            fitted = fitted.calibrated_on(self.predict(held_out).log_probabilities, held_out.labels, held_out.patients)
        return replace(self, fitted=replace(fitted, trained_prior=self.fitted.trained_prior if self.fitted else None))

    def fitted_file(self, site: str | None = None) -> bytes:
        """The content of `fitted.safetensors`, with a summary that can be read with neither torch nor users' code."""
        assert self.fitted
        fitted, detectors = self.fitted, self.detectors
        scores = [name for name in detectors.scores if name not in detectors.hidden] if detectors else []
        summary = FittedSummary(
            scores=(*scores, COMBINED) if detectors else (),
            calibration=str(fitted.calibration),
            images=len(fitted.labels),
            site=site,
            sensitivity=SENSITIVITY if self.task.multilabel else None,
        )
        return fitted.to_bytes({"summary": to_json(summary).decode()})

    def with_dropout(self, draws: int) -> Self:
        """The same weights, asked as `mc_dropout` asks them. What was fitted is for other outputs: see `refit`."""
        if self.net.nets() != [self.net]:
            raise InputError(f"MC dropout needs one ordinary network, which {self.settings.method} does not have.")
        shared = {field.name: self.settings.at(field.name) for field in fields(Training) if field.name != "method"}
        try:
            return replace(self, settings=McDropout(**shared, draws=draws))
        except ValueError:
            raise InputError("This model was trained without dropout, so MC dropout has nothing to drop.") from None

    def predict(self, images: ImageSet) -> Predictions:
        """Raw probabilities, and every OOD score."""
        return forward.predict(self.settings, self.net, images, self.detectors, self.others)

    def evaluate(self, split: Split, name: str, calibrated: bool = False, goal: Goal = USUAL_GOAL) -> Evaluation:
        """Raw metrics, and beside them those under `calibrated/`. With `calibrated`, both are the calibrated ones."""
        check_allowed(code_to_evaluate(self.settings), self.allow_code, "Evaluating this model")
        fitted = self.fitted_for("--calibrated") if calibrated else self.fitted
        split = replace(split, positive=self.positive)
        evaluation = evaluate(self.settings, self.net, self.classes, split, name, fitted, self.others, calibrated)
        thresholds = self.results(evaluation.predictions, calibrated).thresholds(goal)
        table = PredictionTable.of(split.images, evaluation.predictions.familiar).about(self.positive)
        return replace(evaluation, metrics=evaluation.metrics | table_metrics(table, self.classes, name, thresholds))

    def results(self, predictions: SplitPredictions, calibrated: bool = False) -> ModelResults:
        """These predictions beside the held-out ones, which set its thresholds. With nothing fitted there are none."""
        labels, held_out = np.zeros((0, *self.task.label_shape), int), np.zeros((0, *self.task.logit_shape))
        if self.fitted:
            labels, held_out = self.fitted.labels, self.fitted.log_probabilities
            held_out = self.fitted.calibration.apply(held_out) if calibrated else held_out
        return ModelResults(self.own_score, labels, Predictions(held_out, {}), predictions)

    def counterfactuals(
        self, pixels: np.ndarray, labels: np.ndarray, probability: float = SURE, absent: bool = False
    ) -> list[Counterfactual]:
        """The least change of each image that gives it its class in `labels`, or with `absent` takes that away."""
        predicted = partial(forward.log_probabilities, self.settings, self.net, others=self.others)
        return least_changes(predicted, self.net, pixels, labels, probability, absent)

    def sample(self, count: int, name: str, steps: int | None = None, seed: int = 0) -> Tensor:
        """New images of one class or finding, in [-1, 1], if the method can draw any."""
        check_allowed(code_to_draw(self.settings), self.allow_code, "Drawing images")
        label = self.number_of(name)
        with seeded(self.net.device, seed):
            return method_of(self.settings).generate(
                self.settings, self.net, self.start, self.shape, label, count, steps
            )
