"""Probabilistic backpropagation (Hernández-Lobato and Adams 2015), as regression on one-hot targets.

Every weight is a Gaussian. Means and variances are carried forward, and each image in turn moves them to the moments
of its posterior. There is no optimiser and no learning rate.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.data.augmentation import augmented
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Shape
from trainables.methods.base import Method
from trainables.methods.randomness import mirrored_noise
from trainables.networks import Output, Predictor
from trainables.networks.taps import LAST
from trainables.settings import Network, Pbp
from trainables.tasks import Task

PRIOR_VARIANCE = 1.2  # the paper's: the mean of 1/λ for λ ~ Gamma(6, 6)
HEAD_UNITS = 50  # of the one hidden layer on a frozen backbone, as in the paper
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(16)


class GaussianMlp(Predictor):
    """An mlp whose every weight has a mean and a variance."""

    centre: Tensor
    scale: Tensor
    noise: Tensor  # the variance of the targets around the outputs

    def __init__(self, settings: Network, shape: Shape, task: Task) -> None:
        super().__init__(task)
        hidden = [HEAD_UNITS] if settings.head_only else [settings.units] * settings.layers
        sizes = [math.prod(shape), *hidden, task.outputs]
        self.means = nn.ParameterList(torch.randn(after, before + 1) for before, after in pairwise(sizes))
        self.variances = nn.ParameterList(torch.full_like(mean, PRIOR_VARIANCE) for mean in self.means)
        self.register_buffer("centre", torch.zeros(sizes[0]))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("noise", torch.tensor(1 / task.logit_shape[-1]))
        self.tap = nn.Identity()  # through which the last hidden layer's means pass

    def taps(self) -> dict[str, nn.Module]:
        return {LAST: self.tap}

    def moments(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs' means and variances."""
        mean = (images.flatten(1) - self.centre) / self.scale
        variance = torch.zeros_like(mean)
        for layer, (m, v) in enumerate(zip(self.means, self.variances, strict=True)):
            if layer:
                mean, variance = rectified(mean, variance)
            if layer == len(self.means) - 1:
                mean = self.tap(mean)
            mean, variance = F.pad(mean, (0, 1), value=1), F.pad(variance, (0, 1))  # the bias's input is exactly 1
            width = m.shape[1]
            spread = (variance + mean.square()) @ v.T + (variance @ m.square().T if layer else 0)
            mean, variance = mean @ m.T / math.sqrt(width), spread / width
        return mean.unflatten(1, self.task.logit_shape), variance.unflatten(1, self.task.logit_shape)

    def output(self, values: Tensor, spread: Tensor) -> Output:
        """An answer's probability is the share of noisy outputs in which it is the largest, here by quadrature."""
        nodes, weights = values.new_tensor(NODES), values.new_tensor(NODE_WEIGHTS)
        lead = (values[..., :, None] - values[..., None, :])[..., None] / spread + nodes
        beats = torch.special.log_ndtr(lead).sum(dim=-2) - torch.special.log_ndtr(nodes)  # less the answer itself
        return Output((beats + weights.log()).logsumexp(dim=-1), Output.of(values).logp)

    def forward(self, images: Tensor) -> Output:
        return self.output(self.moments(images)[0], self.noise.sqrt())


def rectified(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """The moments of max(0, x) for a Gaussian x."""
    spread = variance.clamp(min=1e-12).sqrt()
    z = mean / spread
    below, density = torch.special.ndtr(z), (-z.square() / 2).exp() / math.sqrt(2 * math.pi)
    first = mean * below + spread * density
    second = (mean.square() + variance) * below + mean * spread * density
    return first, (second - first.square()).clamp(min=0)


class PbpMethod(Method):
    """Updates the weights' posterior with one image at a time."""

    own_score = Pbp.own_score
    capturable = True

    def __init__(self, settings: Pbp, net: GaussianMlp, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        pixels = scaled(train.sample(2048), self.device).flatten(1)
        net.centre.copy_(pixels.mean(dim=0))
        net.scale.copy_((pixels - net.centre).std().clamp(min=1e-3))
        self.memory = len(train)  # images over which the noise is estimated
        self.signal_names = ("cross_entropy",)
        self.image = torch.zeros(train.shape, device=self.device)
        self.target = torch.zeros(net.task.logit_shape, device=self.device)

    @classmethod
    def network(cls, settings: Pbp, shape: Shape, task: Task) -> GaussianMlp:
        return GaussianMlp(settings.network, shape, task)

    def step(self, images: Tensor, labels: Tensor, lr: float) -> None:
        task = self.net.task
        images = augmented(images, self.settings.augment, self.settings.input_noise)
        with torch.no_grad():
            self.signals = (task.cross_entropy(self.net(images).logits, labels) / task.question_count)[None]
        for image, target in zip(images, task.one_hot(labels), strict=True):
            self.image.copy_(image)
            self.target.copy_(target)
            self.execute(self._absorb_next)

    def _absorb_next(self) -> None:
        self.absorb(self.image, self.target)

    def absorb(self, image: Tensor, target: Tensor) -> None:
        """Assumed density filtering: with Z the image's evidence, m += v ∂Z and v −= v² ((∂ₘZ)² − 2 ∂ᵥZ), in logs."""
        net = self.net
        means, variances = list(net.means), list(net.variances)
        mean, variance = net.moments(image[None])
        total, error = variance + net.noise, target - mean
        known = target.sum(dim=-1, keepdim=True)  # 0 for an unknown label, which is no evidence
        log_evidence = -(known * (total.log() + error.square() / total)).sum() / 2
        gradients = torch.autograd.grad(log_evidence, [*means, *variances])
        by_means, by_variances = gradients[: len(means)], gradients[len(means) :]
        with torch.no_grad():
            for m, v, by_m, by_v in zip(means, variances, by_means, by_variances, strict=True):
                new = v - v.square() * (by_m.square() - 2 * by_v)
                sound = new > 1e-10  # an update that would leave no variance is passed over
                m.add_(v * by_m * sound)
                v.copy_(torch.where(sound, new, v))
            trust = net.noise / total  # one step of online EM, on the residual's expected square
            residuals = torch.where(known > 0, (error * trust).square() + variance * trust, net.noise)
            net.noise.lerp_(residuals.mean(), 1 / self.memory)

    @classmethod
    def draws(cls, settings: Pbp, net: GaussianMlp, images: Tensor) -> Iterator[Output]:
        mean, variance = net.moments(images)
        outputs = mean + variance.sqrt() * mirrored_noise(settings, 1, *net.task.logit_shape).to(images.device)
        return (net.output(values, net.noise.sqrt()) for values in outputs)
