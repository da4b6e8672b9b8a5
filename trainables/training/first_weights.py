"""The weights from which a trainer starts."""

import torch

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.errors import InputError, some
from trainables.methods.base import State
from trainables.networks import Net, Predictor
from trainables.settings import Training


def give_first_weights(net: Predictor, settings: Training, train: ImageSet, given: State) -> None:
    """`given` are those of `init` or of a pretrained network. Only a head that they lack stays random."""
    members = net.nets()
    for member in members:
        if settings.network.is_backbone and settings.balance == "none":
            member.head.bias.data.copy_(_bias_at_prevalence(train, member))
        if settings.network.is_backbone and len(members) == 1:  # an ensemble's members must differ
            torch.nn.init.zeros_(member.head.weight)  # on few images, random weights are never quite unlearnt
        if settings.network.head_only:  # a frozen backbone's weights are its encoder's
            continue
        if given:
            _load(member, given)
        elif settings.standardize:
            _standardize(member, train)


def _load(net: Net, given: State) -> None:
    missing, _ = net.load_state_dict(given, strict=False)
    if lacking := [name for name in missing if name.startswith("body.") or name in ("mean", "std")]:
        raise InputError(f"The first weights lack {some(lacking, 3)}, so they are another network's.")


def _bias_at_prevalence(train: ImageSet, net: Net) -> torch.Tensor:
    """A bias that gives each answer its share. A short training would spend itself on learning that one is rare."""
    log_shares = -torch.from_numpy(net.task.answer_weights(train.labels)).log()
    return (log_shares - log_shares.mean(dim=-1, keepdim=True)).flatten()


def _standardize(net: Net, train: ImageSet) -> None:
    """Gives it the mean and standard deviation of each channel."""
    std, mean = torch.std_mean(scaled(train.sample(1024), torch.device("cpu")), dim=(0, 2, 3))
    net.mean.copy_(mean.view(-1, 1, 1))
    net.std.copy_(std.clamp(min=1e-3).view(-1, 1, 1))
