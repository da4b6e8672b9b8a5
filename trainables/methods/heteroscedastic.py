"""Gaussian noise on the logits, whose spread the network learns for each image (Kendall and Gal 2017)."""

from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn import functional as F

from trainables.data.dataset import Shape
from trainables.methods.base import State, image_means, log_mean
from trainables.methods.gradient import GradientMethod
from trainables.methods.randomness import mirrored_noise
from trainables.networks import Net, Output
from trainables.settings import Heteroscedastic, Network
from trainables.tasks import Task


class NoisyNet(Net):
    """A network with a second head, for the standard deviation of each logit."""

    def __init__(self, settings: Network, shape: Shape, task: Task) -> None:
        super().__init__(settings, shape, task)
        self.spread = nn.Linear(self.head.in_features, task.outputs)

    def logits_and_spread(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(images)
        return self.logits(features), F.softplus(self.spread(features)).unflatten(1, self.task.logit_shape)


class HeteroscedasticMethod(GradientMethod):
    """Descends the loss of the mean probability over noisy logits."""

    own_score = Heteroscedastic.own_score
    capturable = True
    first_draw_is_plain = True

    @classmethod
    def network(cls, settings: Heteroscedastic, shape: Shape, task: Task) -> NoisyNet:
        return NoisyNet(settings.network, shape, task)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        noise = self.team.noise((self.settings.draws, len(images), *self.net.task.logit_shape), self.device, dim=1)
        logits, spread = self.net.logits_and_spread(images)
        return self.classification(log_mean((logits + spread * noise).log_softmax(dim=-1)), self.labels)

    @classmethod
    def draws(cls, settings: Heteroscedastic, net: NoisyNet, images: Tensor) -> Iterator[Output]:
        logits, spread = net.logits_and_spread(images)
        noises = mirrored_noise(settings, *net.task.logit_shape).to(images.device)
        return (Output.of(logits + spread * noise) for noise in noises)

    @staticmethod
    def variances(p: Tensor) -> State:
        """The draws differ by the data's noise and not by the weights', so all the variance is aleatoric."""
        mean = p.mean(dim=0)
        return {"aleatoric": -image_means(mean * (1 - mean))}
