"""A JEM on a frozen backbone, which models the density of features and not of images.

A linear head alone is no density, since it grows without end. So it tilts a Gaussian on the whitened features z:

    f(z) = logsumexp(logits(z)) − ‖z‖²/2
"""

import math

from torch import Tensor

from trainables.data.dataset import ImageSet, Shape
from trainables.errors import InputError
from trainables.methods.base import State
from trainables.methods.jem.method import JemMethod
from trainables.methods.jem.starts import NormalStart
from trainables.networks import Net, Output, Predictor
from trainables.networks.backbones.scaling import FeatureScaler
from trainables.settings import Jem, Training
from trainables.tasks import Task

STEP = 0.1  # of Langevin dynamics on whitened features, for an `sgld.step_size` of 1


class TiltedGaussian(Net):
    """A head whose density is that of a standard Gaussian, tilted by the logits."""

    def forward(self, features: Tensor) -> Output:
        logits, tilt = super().forward(features)
        return Output(logits, tilt - features.flatten(1).square().sum(dim=1) / 2)


class FeatureJemMethod(JemMethod):
    """Samples with the noise that makes Langevin dynamics exact: on so smooth a density it can be afforded."""

    fit_scaling = FeatureScaler.whitening

    def __init__(self, settings: Jem, net: Net, train: ImageSet) -> None:
        step = STEP * settings.sgld.step_size
        langevin = {"step_size": step, "noise": math.sqrt(2 * step), "clamp": False, "clip": None}
        super().__init__(settings.changed({"sgld": settings.sgld.changed(langevin)}), net, train)

    def data_noise(self) -> float:
        return self.settings.input_noise

    def new_start(self) -> NormalStart:
        return NormalStart(self.settings, self.labelled_set.shape, self.device)

    @classmethod
    def network(cls, settings: Training, shape: Shape, task: Task) -> TiltedGaussian:
        return TiltedGaussian(settings.network, shape, task, Jem.of(settings).has_energy_head)

    def samples(self) -> None:
        return None

    @classmethod
    def generate(
        cls, settings: Jem, net: Predictor, start: State, shape: Shape, label: int, count: int, steps: int | None = None
    ) -> Tensor:
        raise InputError("This JEM models a frozen backbone's features, so it has no images to draw.")
