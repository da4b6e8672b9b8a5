"""A timm or transformers model as a body: it takes normalised images of any size, and gives their features."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.errors import InputError
from trainables.networks.backbones.architecture import Architecture


@contextmanager
def libraries() -> Iterator[None]:
    """Around an import of timm or transformers."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"A pretrained backbone needs the package {error.name}. "
            "In jemsweep's folder, install it with `pip install '.[backbones]'`."
        ) from None


class BackboneBody(nn.Module):
    """Resizes images to the backbone's input, and pools what comes out into one vector for each."""

    def __init__(self, architecture: Architecture, size: int) -> None:
        super().__init__()
        self.size = size
        self.is_grey = len(architecture.mean) == 1
        self.is_timm = architecture.library == "timm"
        self.model = (_timm_model if self.is_timm else _transformers_model)(architecture.config)
        self.has_class_token = any("cls_token" in name or "class_emb" in name for name in self.model.state_dict())
        # Such a model has a position for each patch of its own input size, and must be asked to stretch them.
        asks = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if asks else {}

    def forward(self, images: Tensor) -> Tensor:
        if self.is_grey:
            images = images.mean(dim=1, keepdim=True)
        if images.shape[-1] != self.size:
            shrinking = images.shape[-1] > self.size
            images = F.interpolate(images.float(), self.size, mode="bicubic", antialias=shrinking).to(images.dtype)
        output = self.model(images, **self.options)
        return output if self.is_timm else self._pooled(output)

    def _pooled(self, output: Any) -> Tensor:
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # (images, channels, height, width)
            pooled = output.get("pooler_output")
            return hidden.mean(dim=(2, 3)) if pooled is None else pooled.flatten(1)
        if self.has_class_token:  # (images, tokens, channels). DINOv2's own linear head reads these two
            return torch.cat([hidden[:, 0], hidden[:, 1:].mean(dim=1)], dim=1)
        return hidden.mean(dim=1)


def _timm_model(config: dict[str, Any]) -> nn.Module:
    with libraries():
        import timm

    # A name such as `hf-hub:OWNER/NAME` would make timm fetch another model.
    if ":" in config["architecture"] or not timm.is_model(config["architecture"]):
        raise InputError(f"timm {timm.__version__} has no architecture {config['architecture']!r}. Upgrade timm.")
    options = {key: config[key] for key in ("global_pool",) if key in config} | config.get("model_args", {})
    if options.keys() & {"checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay"}:
        raise InputError("The model_args of the backbone's config.json name other weights. Remove them.")
    options |= {"num_classes": 0, "pretrained_cfg_overlay": {"input_size": config["input_size"]}}
    options["in_chans"] = config["input_size"][0]
    with torch.device("meta"):
        kind = type(timm.create_model(config["architecture"], **options))
    if "dynamic_img_size" in inspect.signature(kind).parameters:
        options["dynamic_img_size"] = True
    return timm.create_model(config["architecture"], **options)


def _transformers_model(config: dict[str, Any]) -> nn.Module:
    with libraries():
        from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(**config), trust_remote_code=False, dtype=torch.float32)
    if isinstance(getattr(getattr(model, "pooler", None), "dense", None), nn.Linear):
        model.pooler = None  # a ViT's pooler is not trained, and most files lack it
    return model
