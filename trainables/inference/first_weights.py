"""`init`: a pulled model's weights as the start of another training."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from trainables.data.dataset import Shape
from trainables.errors import InputError, some
from trainables.inference.manifest import read_manifest, verified_weights
from trainables.methods.building import with_architecture
from trainables.networks import Net
from trainables.networks.backbones.architecture import ARCHITECTURE
from trainables.networks.backbones.fetch import misfits
from trainables.settings import Training
from trainables.tasks import Task


def init_weights(settings: Training, shape: Shape, classes: Sequence[str], task: Task) -> dict[str, Tensor]:
    """The part of a `Net`'s state to take over. With other classes or features, the head starts afresh."""
    assert settings.init
    folder = Path(settings.init)
    manifest = read_manifest(folder)
    weights = load_file(verified_weights(folder, manifest))
    if settings.network.is_backbone and ARCHITECTURE not in weights:
        raise InputError(f"init: {folder} holds no pretrained backbone. Leave `network` out to take its own.")
    net = Net(with_architecture(settings, weights).network, shape, task)
    if settings.network.is_backbone and _of_body(weights):  # another version of its library may have named them
        net.body.load_state_dict({key.removeprefix("body."): weights.pop(key) for key in _of_body(weights)})
        weights |= net.body.state_dict(prefix="body.")
    wanted = net.state_dict()

    unfit = misfits(wanted, weights)
    unfit_body = [key for key in unfit if not key.startswith("head.")]
    unfit_body += [key for key in _of_body(weights) if key not in wanted]
    if unfit_body:
        raise InputError(
            f"init: {folder} holds another network, or one for other images ({some(unfit_body, 3)} do not fit). "
            "Leave `network` out to take its own."
        )

    kept = ["body.", "mean", "std", ARCHITECTURE]
    if not unfit:
        kept.append("energy_head.")
        if manifest.classes == tuple(classes):
            kept.append("head.")
    return {key: tensor for key, tensor in weights.items() if key.startswith(tuple(kept))}


def _of_body(weights: dict[str, Tensor]) -> list[str]:
    return [key for key in weights if key.startswith("body.")]
