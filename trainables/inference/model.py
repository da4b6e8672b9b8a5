"""A trained model: it predicts, is scored, and if it is a JEM, draws images."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from trainables.data.dataset import ImageSet, Shape, Split
from trainables.errors import InputError, some, suggestion
from trainables.evaluation.evaluate import Evaluation, evaluate, predict
from trainables.evaluation.predictions import Predictions
from trainables.inference.manifest import ModelManifest, verified_weights
from trainables.methods.base import START, State
from trainables.methods.building import new_network
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import McDropout, Training
from trainables.settings.parsing import parse_training
from trainables.tasks import SingleLabel
from trainables.training.trainer import default_device


@dataclass(frozen=True)
class Model:
    """A network with its trained weights, and the settings by which its method predicts."""

    settings: Training
    classes: tuple[str, ...]
    shape: Shape
    net: Predictor
    start: State  # the Gaussians from which a JEM's chains began, if any

    @classmethod
    def from_weights(
        cls, file: Path, settings: Training, classes: tuple[str, ...], shape: Shape, device: torch.device
    ) -> Self:
        net = new_network(settings, shape, SingleLabel(len(classes)))
        weights = load_file(file)
        start = {name: weights.pop(name) for name in list(weights) if name.startswith(START)}
        net.load_state_dict(weights)
        return cls(settings, classes, shape, net.place(device).eval(), start)

    @classmethod
    def load(cls, folder: Path, manifest: ModelManifest, allow_code: bool = False) -> Self:
        settings = parse_training(manifest.settings)
        if settings.references and not allow_code:
            raise InputError(
                f"{folder} needs code from outside jemsweep: {some(settings.references)}. Importing it runs it. "
                "If you trust it, add --allow-code (in Python, allow_code=True; under MLflow, JEMSWEEP_ALLOW_CODE=1)."
            )
        return cls.from_weights(
            verified_weights(folder, manifest), settings, manifest.classes, manifest.shape, default_device()
        )

    @property
    def own_score(self) -> str:
        return method_of(self.settings).own_score

    def with_dropout(self, draws: int) -> Self:
        """The same weights, asked as `mc_dropout` asks them."""
        if self.net.nets() != [self.net]:
            raise InputError(f"MC dropout needs one ordinary network, which {self.settings.method} does not have.")
        shared = {field.name: self.settings.at(field.name) for field in fields(Training) if field.name != "method"}
        try:
            return replace(self, settings=McDropout(**shared, draws=draws))
        except ValueError:
            raise InputError("This model was trained without dropout, so MC dropout has nothing to drop.") from None

    def predict(self, images: ImageSet) -> Predictions:
        return predict(self.settings, self.net, images)

    def evaluate(self, split: Split, name: str) -> Evaluation:
        return evaluate(self.settings, self.net, self.classes, split, name)

    def sample(self, count: int, name: str, steps: int | None = None, seed: int = 0) -> Tensor:
        """New images of one class, in [-1, 1], if the method can draw any."""
        if name not in self.classes:
            raise InputError(f"The model has no class {name!r}. {suggestion(name, self.classes)}")
        label = self.classes.index(name)
        with seeded(self.net.device, seed):
            return method_of(self.settings).generate(
                self.settings, self.net, self.start, self.shape, label, count, steps
            )
