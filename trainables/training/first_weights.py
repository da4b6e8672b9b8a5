"""The weights from which a trainer starts."""

import torch

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.methods.base import State
from trainables.networks import Net, Predictor
from trainables.settings import Training


def give_first_weights(net: Predictor, settings: Training, train: ImageSet, given: State) -> None:
    """`given` are those of `init` or of a pretrained network. Whatever they lack stays random."""
    members = net.nets()
    for member in members:
        if settings.network.is_backbone and settings.balance == "none":
            member.load_state_dict(_head_at_prevalence(train, member), strict=False)
        if settings.network.is_backbone and len(members) == 1:  # an ensemble's members must differ
            torch.nn.init.zeros_(member.head.weight)  # on few images, random weights are never quite unlearnt
        if not settings.network.head_only:  # a frozen backbone's weights are its encoder's
            member.load_state_dict(given or _normalisation(settings, train, member), strict=False)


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
