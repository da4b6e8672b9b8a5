"""The weights from which a trainer starts."""

import torch

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, TrainingData
from trainables.methods.base import State
from trainables.networks import Net, Predictor
from trainables.settings import Training


def fetched_weights(settings: Training, data: TrainingData) -> State:
    """Empty for a network that starts at random. The imports are late, since they need more than torch."""
    if settings.init:
        raise ValueError("With `init`, give the Trainer first_weights: see trainables.inference.first_weights.")
    if settings.network.is_backbone:
        from trainables.networks.backbones.fetch import backbone_weights

        return backbone_weights(settings.network)
    if settings.network.pretrained:
        from trainables.networks.pretrained import pretrained_weights

        return pretrained_weights(settings.network, data.train.shape, len(data.classes))
    return {}


def give_first_weights(net: Predictor, settings: Training, train: ImageSet, given: State) -> None:
    """`given` are those of `init` or of a pretrained network. Whatever they lack stays random."""
    parts = net.nets()
    for part in parts:
        if settings.network.is_backbone and settings.balance == "none":
            part.load_state_dict(_head_at_prevalence(train, part), strict=False)
        if settings.network.is_backbone and len(parts) == 1:  # an ensemble's members must differ
            torch.nn.init.zeros_(part.head.weight)  # on few images, random weights are never quite unlearnt
        if not settings.network.head_only:  # a frozen backbone's weights are its encoder's
            part.load_state_dict(given or _normalisation(settings, train, part), strict=False)


def _head_at_prevalence(train: ImageSet, net: Net) -> State:
    """A bias that gives each answer its share. A short training would spend itself on learning that one is rare."""
    log_shares = -torch.from_numpy(net.task.answer_weights(train.labels)).log()
    return {"head.bias": (log_shares - log_shares.mean(dim=-1, keepdim=True)).flatten()}


def _normalisation(settings: Training, train: ImageSet, net: Net) -> State:
    """The mean and standard deviation of each channel, if `standardize` asks for them."""
    if not settings.standardize:
        return {}
    std, mean = torch.std_mean(scaled(train.sample(1024), torch.device("cpu")), dim=(0, 2, 3))
    return {
        "mean": mean.view(-1, 1, 1).expand_as(net.mean),
        "std": std.clamp(min=1e-3).view(-1, 1, 1).expand_as(net.std),
    }
