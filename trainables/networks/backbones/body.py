"""A timm or transformers model as a body: it takes normalised images of any size, and gives their features."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.errors import InputError, some
from trainables.networks.backbones.architecture import Architecture
from trainables.networks.backbones.names import converted, is_index, published_names, renamed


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
        self.takes_bgr = architecture.takes_bgr
        self.has_class_token = any("cls_token" in name or "class_emb" in name for name in self.model.state_dict())
        self.first_patch = 1 + (architecture.extra_tokens or 0)
        # Such a model has a position for each patch of its own input size, and must be asked to stretch them.
        asks = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if asks else {}
        # ViT-MAE shuffles its patches even if it hides none, unless it is given their order.
        shuffles = architecture.config.get("model_type") == "vit_mae" and not architecture.config["mask_ratio"]
        self.ordered_patches = (size // architecture.config["patch_size"]) ** 2 if shuffles else 0
        # In evaluation, TinyViT and its kin keep values that they computed from weights which may since have moved.
        self.caching_layers = [layer for layer in self.model.modules() if hasattr(layer, "attention_bias_cache")]

        self.library = architecture.library
        self.published_names = {} if self.is_timm else published_names(self.model)
        self.own_names = {published: own for own, published in self.published_names.items()}
        self.register_state_dict_post_hook(_with_published_names)
        self.register_load_state_dict_pre_hook(_with_own_names)
        self.tap_layers = None if architecture.tap_layers is None else self._own_layers(architecture.tap_layers)

    def published_layers(self, layers: Mapping[str, str]) -> dict[str, str]:
        """Names for these taps' layers that every version of the library finds again."""
        weights = {tap: f"{layer.removeprefix('model.')}.weight" for tap, layer in layers.items()}
        return {tap: self.published_names.get(name, name).removesuffix(".weight") for tap, name in weights.items()}

    def _own_layers(self, layers: Mapping[str, str]) -> dict[str, str]:
        weights = {tap: self.own_names.get(f"{layer}.weight", layer) for tap, layer in layers.items()}
        own = {tap: name.removesuffix(".weight") for tap, name in weights.items()}
        self.require(set(own.values()) - dict(self.model.named_modules()).keys())
        return {tap: f"model.{layer}" for tap, layer in own.items()}

    def require(self, missing: set[str]) -> None:
        """Refuses to go on with random weights in place of these."""
        if missing:
            raise InputError(
                f"The backbone and its weights do not fit at {some(sorted(missing), 3)}. They are another network's, "
                f"or this version of {self.library} cannot read them: install the one that they were saved with."
            )

    def forward(self, images: Tensor) -> Tensor:
        if self.is_grey:
            images = images.mean(dim=1, keepdim=True)
        if images.shape[-1] != self.size:
            shrinking = images.shape[-1] > self.size
            images = F.interpolate(images.float(), self.size, mode="bicubic", antialias=shrinking).to(images.dtype)
        for layer in self.caching_layers:
            layer.attention_bias_cache = {}  # type: ignore[assignment]
        options: dict[str, Any] = self.options
        if self.ordered_patches:
            order = torch.arange(self.ordered_patches, device=images.device)
            options = options | {"noise": order.expand(images.shape[0], -1)}
        output = self.model(images.flip(1) if self.takes_bgr else images, **options)
        return output if self.is_timm else self._pooled(output)

    def _pooled(self, output: Any) -> Tensor:
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # (images, channels, height, width)
            pooled = output.get("pooler_output")
            return hidden.mean(dim=(2, 3)) if pooled is None else pooled.flatten(1)
        if self.has_class_token:  # (images, tokens, channels). DINOv2's own linear head reads these two
            return torch.cat([hidden[:, 0], hidden[:, self.first_patch :].mean(dim=1)], dim=1)
        return hidden.mean(dim=1)


def with_stored_names(net: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint's tensors, with those of the network's backbone named as its `state_dict` names them."""
    body = next((layer for layer in net.modules() if isinstance(layer, BackboneBody)), None)
    return renamed(state, body.published_names, "body.model.") if body else dict(state)


def _with_published_names(body: BackboneBody, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    if body.published_names:
        state.update(renamed(_taken(state, prefix), body.published_names, f"{prefix}model."))


def _with_own_names(body: BackboneBody, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Loading a backbone is always strict, whatever the caller asks for the rest of the network."""
    prefix += "model."
    given = {name.removeprefix(prefix): tensor for name, tensor in _taken(state, prefix).items()}
    wanted, own = body.model.state_dict().keys(), renamed(given, body.own_names)
    if given and own.keys() != wanted and not body.is_timm:
        own = {name: tensor for name, tensor in converted(body.model, given).items() if name in wanted}
    body.require(wanted - own.keys())
    state.update({prefix + name: tensor for name, tensor in own.items()})


def _taken(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name: state.pop(name) for name in list(state) if name.startswith(prefix)}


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
    for layer in model.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            if is_index(buffer):
                layer.register_buffer(name, buffer, persistent=False)
    return model
