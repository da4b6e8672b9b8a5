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


class Members(Predictor):
    def __init__(self, settings: Ensemble, shape: Shape, classes: int) -> None:
        super().__init__(classes)
        self.members = nn.ModuleList(Net(settings.network, shape, classes) for _ in range(settings.members))

    def forward(self, images: Tensor) -> Output:
        logits, logp = map(torch.stack, zip(*(member(images) for member in self.members), strict=True))
        return Output(log_mean(logits.log_softmax(dim=2)), logp.mean(dim=0))


class EnsembleMethod(GradientMethod):
    own_score = "epistemic"
    capturable = True

    def __init__(self, settings: Ensemble, net: Members, train: ImageSet) -> None:
        self.orders = settings.members
        super().__init__(settings, net, train)

    @classmethod
    def network(cls, settings: Ensemble, shape: Shape, classes: int) -> Members:
        return Members(settings, shape, classes)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        each = [
            self.classification(member(images[number :: self.orders]).logits, self.labels[number :: self.orders])
            for number, member in enumerate(self.net.members)
        ]
        cross_entropy = torch.stack([signals["cross_entropy"] for _, signals in each]).mean()
        return torch.stack([loss for loss, _ in each]).sum(), {"cross_entropy": cross_entropy}

    @classmethod
    def draws(cls, settings: Ensemble, net: Members, images: Tensor) -> Iterator[Output]:
        return (member(images) for member in net.members)
