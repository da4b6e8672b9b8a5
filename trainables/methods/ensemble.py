"""A deep ensemble (Lakshminarayanan et al. 2017).

The members train side by side, but share nothing: each has its own first weights, order of the data and gradients.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from trainables.data.dataset import ImageSet, Shape
from trainables.methods.base import log_mean
from trainables.methods.gradient import GradientMethod
from trainables.networks import Net, Output, Predictor
from trainables.settings import Ensemble
from trainables.tasks import Task


class Members(Predictor):
    """The ensemble's networks, which predict as one by their mean probability."""

    def __init__(self, settings: Ensemble, shape: Shape, task: Task) -> None:
        super().__init__(task)
        self.members = nn.ModuleList(Net(settings.network, shape, task) for _ in range(settings.members))

    def forward(self, images: Tensor) -> Output:
        logits, logp = map(torch.stack, zip(*(member(images) for member in self.members), strict=True))
        return Output(log_mean(logits.log_softmax(dim=-1)), logp.mean(dim=0))


class EnsembleMethod(GradientMethod):
    """Trains every member in each step, each on a batch of its own."""

    own_score = Ensemble.own_score
    capturable = True
    first_draw_is_plain = True

    def __init__(self, settings: Ensemble, net: Members, train: ImageSet) -> None:
        self.orders = settings.members
        super().__init__(settings, net, train)

    @classmethod
    def network(cls, settings: Ensemble, shape: Shape, task: Task) -> Members:
        return Members(settings, shape, task)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        losses, cross_entropies = [], []
        for number, member in enumerate(self.net.members):
            own = slice(number, None, self.orders)  # the members' batches are interleaved
            loss, signals = self.classification(member(images[own]).logits, self.labels[own])
            losses.append(loss)
            cross_entropies.append(signals["cross_entropy"])
        return torch.stack(losses).sum(), {"cross_entropy": torch.stack(cross_entropies).mean()}

    @classmethod
    def draws(cls, settings: Ensemble, net: Members, images: Tensor) -> Iterator[Output]:
        return (member(images) for member in net.members)
