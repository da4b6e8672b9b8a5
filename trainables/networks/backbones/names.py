"""The names of a transformers model's tensors, which that library changes from version to version.

Every version reads the names of the published files, so those are the ones that are stored.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def published_names(model: nn.Module) -> dict[str, str]:
    """For each tensor that this version has renamed, the name that `save_pretrained` would give it."""
    from transformers.core_model_loading import revert_weight_conversion

    own = model.state_dict()
    saved = revert_weight_conversion(model, own)  # type: ignore[arg-type]
    # Only some versions wrap the half of a model such as CLIP that sees in a `vision_model`.
    published = {id(tensor): name.removeprefix("vision_model.") for name, tensor in saved.items()}
    return {name: published[id(tensor)] for name, tensor in own.items() if published.get(id(tensor), name) != name}


def is_index(tensor: Tensor) -> bool:
    """Whether it is a table of positions, which a model computes for itself, and only some versions store."""
    return tensor.ndim > 0 and not tensor.is_floating_point()


def renamed(state: Mapping[str, Tensor], names: Mapping[str, str], prefix: str = "") -> dict[str, Tensor]:
    """In the same order. A name is changed where it follows `prefix`, also in an optimiser's `NAME.exp_avg`."""

    def changed(key: str) -> str:
        start = key.find(prefix) + len(prefix)
        name = key[start:] if key[start:] in names else key[start:].rpartition(".")[0]
        return key[:start] + names[name] + key[start + len(name) :] if prefix in key and name in names else key

    return {changed(key): tensor for key, tensor in state.items()}


def converted(model: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What transformers' own loading makes of these tensors, some of which it may split or join."""
    with torch.random.fork_rng([]):  # it draws whatever is missing
        return loaded(type(model), None, config=model.config, state_dict=dict(state))


def loaded(kind: type, folder: object, **options: object) -> dict[str, Tensor]:
    """The tensors that `from_pretrained` finds, under this version's names. None of them is made up."""
    from transformers.utils import logging

    logging.set_verbosity_error()  # it would list the classifier's weights, which are left out on purpose
    logging.disable_progress_bar()
    safe = {"trust_remote_code": False, "use_kernels": False, "weights_only": True}
    model, found = kind.from_pretrained(folder, **options, **safe, output_loading_info=True)  # type: ignore[attr-defined]
    return {name: tensor for name, tensor in model.state_dict().items() if name not in found["missing_keys"]}
