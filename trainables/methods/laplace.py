"""A Laplace approximation (MacKay 1992) over the last layer, fitted anew before each evaluation.

The posterior's precision is the Hessian of the summed cross-entropy plus the prior's. Only draws from it are kept.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.dataset import ImageSet, Shape
from trainables.methods.classifier import ClassifierMethod
from trainables.methods.randomness import mirrored_noise
from trainables.networks import Net, Output
from trainables.settings import Laplace
from trainables.tasks import UNKNOWN, Task

# A larger layer has its Hessian along its features' leading directions, and the prior alone in the others.
MAX_HESSIAN_ROWS = 2048


class LaplaceNet(Net):
    """A network that also holds draws from its head's posterior."""

    offsets: Tensor  # (draws, outputs, features + 1): what each draw adds to the head's weights and bias
    prior_precision: Tensor

    def __init__(self, settings: Laplace, shape: Shape, task: Task) -> None:
        super().__init__(settings.network, shape, task)
        self.register_buffer("offsets", torch.zeros(settings.draws, task.outputs, self.head.in_features + 1))
        self.register_buffer("prior_precision", torch.ones(()))


class LaplaceMethod(ClassifierMethod):
    """Trains a classifier, and fits the posterior before each evaluation."""

    own_score = Laplace.own_score

    def __init__(self, settings: Laplace, net: LaplaceNet, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        # An unknown label adds no curvature. Each question's Hessian is scaled by the share that is known.
        self.known_shares = (train.labels.reshape(len(train), -1) != UNKNOWN).mean(axis=0).tolist()

    @classmethod
    def network(cls, settings: Laplace, shape: Shape, task: Task) -> LaplaceNet:
        return LaplaceNet(settings, shape, task)

    @torch.no_grad()
    def settle(self, batches: Iterable[Tensor]) -> None:
        net = self.model.eval()
        features = torch.cat([_with_bias(net.features(images)) for images in batches]).double()
        weights = torch.cat([net.head.weight, net.head.bias[:, None]], dim=1).double()
        if not (features.isfinite().all() and weights.isfinite().all()):
            return  # the predictions will not be finite either, which the trainer takes for a divergence
        # The questions share no weight, so each has a Hessian of its own. Together they cost as much as one may.
        questions, answers = len(self.known_shares), net.task.logit_shape[-1]
        directions = max(1, int(MAX_HESSIAN_ROWS / questions ** (1 / 3)) // answers)
        basis = torch.linalg.eigh(features.T @ features).eigenvectors[:, -directions:]  # (features + 1, directions)
        projected = features @ basis
        probabilities = (features @ weights.T).unflatten(1, (questions, answers)).softmax(dim=2)
        spectra = [
            torch.linalg.eigh(share * hessian(projected, probabilities[:, question]))
            for question, share in enumerate(self.known_shares)
        ]
        prior = prior_by_evidence(torch.cat([curvatures for curvatures, _ in spectra]).clamp(min=0), weights)

        # Each draw is one from the prior, shrunk along the axes on which the data has curvature.
        noises = mirrored_noise(self.settings, *weights.shape).to(weights).split(answers, dim=1)
        for offsets, noise, (curvatures, axes) in zip(net.offsets.split(answers, dim=1), noises, spectra, strict=True):
            shrinkage = ((prior + curvatures.clamp(min=0)).rsqrt() - prior.rsqrt()) * (
                (noise @ basis).flatten(1) @ axes
            )
            offsets.copy_(noise * prior.rsqrt() + (shrinkage @ axes.T).unflatten(1, (answers, -1)) @ basis.T)
        net.prior_precision.copy_(prior)

    @classmethod
    def draws(cls, settings: Laplace, net: LaplaceNet, images: Tensor) -> Iterator[Output]:
        features = net.features(images)
        logits, features = net.logits(features), _with_bias(features)
        return (Output.of(logits + (features @ offset.T).view_as(logits)) for offset in net.offsets)


def hessian(features: Tensor, p: Tensor) -> Tensor:
    """Σ (diag p − p pᵀ) ⊗ φ φᵀ: of the summed cross-entropy, for weights laid out as (classes, features)."""
    total = torch.block_diag(*((features.T * share) @ features for share in p.T))
    for some_features, some_p in zip(features.split(1024), p.split(1024), strict=True):
        spread = (some_p[:, :, None] * some_features[:, None]).flatten(1)
        total.addmm_(spread.T, spread, alpha=-1)
    return total


def prior_by_evidence(curvatures: Tensor, weights: Tensor) -> Tensor:
    """The λ that maximises −λ‖w‖²/2 − Σ log(1 + curvature/λ)/2, by MacKay's fixed point."""
    prior = curvatures.new_ones(())
    for _ in range(200):
        prior = ((curvatures / (curvatures + prior)).sum() / weights.square().sum()).clamp(1e-4, 1e8)
    return prior


def _with_bias(features: Tensor) -> Tensor:
    return F.pad(features, (0, 1), value=1)
