"""Pretrained weights for torchvision's networks: its own, a file's or Hugging Face's."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from trainables.data.dataset import Shape
from trainables.errors import InputError, gist, some
from trainables.networks.net import Net
from trainables.settings import WEIGHT_FILES, Network

# ImageNet's channel statistics, moved from [0, 1] to [-1, 1].
MEAN = 2 * torch.tensor([0.485, 0.456, 0.406]) - 1
STD = 2 * torch.tensor([0.229, 0.224, 0.225])


def pretrained_weights(settings: Network, shape: Shape, classes: int) -> dict[str, Tensor]:
    """Part of a `Net`'s state: the body's weights, and the normalisation with which they were trained."""
    body = Net(settings, shape, classes).body.state_dict()
    where = f"the pretrained weights {settings.pretrained!r} for {settings.name}"
    try:
        weights = _fetch(settings)
    except Exception as error:  # three libraries, each with errors of its own
        raise InputError(
            f"Cannot get {where}: {gist(error)}\n"
            "Give a .safetensors or .pth file of tensors, or a Hugging Face name. "
            "For a machine with no internet, `jemsweep data` fetches them beforehand."
        ) from error
    # torchvision's DenseNet files predate its layers' present names.
    weights = {re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", key): value for key, value in weights.items()}
    wanted = {key: value for key, value in body.items() if not key.endswith("num_batches_tracked")}
    surplus = [key for key in weights if key not in body and not key.startswith(("fc.", "classifier."))]
    unfit = _unfit(wanted, weights) + surplus
    if unfit:
        raise InputError(f"Cannot use {where}: they are another network's ({some(sorted(unfit), 3)} do not fit).")
    return {f"body.{key}": weights[key] for key in wanted} | {"mean": MEAN.view(3, 1, 1), "std": STD.view(3, 1, 1)}


def _unfit(wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> list[str]:
    return [key for key, tensor in wanted.items() if key not in given or given[key].shape != tensor.shape]


def _fetch(settings: Network) -> dict[str, Tensor]:
    source = settings.pretrained
    if isinstance(source, bool):
        from torchvision.models import get_model_weights

        return dict(get_model_weights(settings.name)["DEFAULT"].get_state_dict(check_hash=True, weights_only=True))
    path = Path(source) if source.endswith(WEIGHT_FILES) else _from_hub(source)
    return load_file(path) if path.suffix == ".safetensors" else dict(torch.load(path, "cpu", weights_only=True))


def _from_hub(repository: str) -> Path:
    """The cached copy if there is one, so that every trial has the same weights and none needs the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors"))
