"""The settings of a network, and the names of those that are built in."""

import re
from dataclasses import dataclass, fields
from typing import Any, Literal

from trainables.errors import suggestion
from trainables.settings.base import PathText, Settings, mapping, number
from trainables.settings.references import is_reference

TORCHVISION = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"wide_resnet{depth}_2" for depth in (50, 101)),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
)
NETWORKS = {  # each name, with the settings that it takes
    "convnet": ("width", "norm"),
    "convnet4": ("width", "norm"),
    "wrn": ("depth", "width", "norm"),
    "mlp": ("layers", "units", "layer_dropout"),
    **dict.fromkeys(TORCHVISION, ("pretrained",)),
}
DEPTH_STEP = 6  # between two depths of a wrn
WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")  # any other `pretrained` is a Hugging Face name
HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"  # OWNER/NAME
BACKBONE_KEYS = ("path", "input_size", "frozen", "early_layers")
BACKBONE_FILE = "backbone.safetensors"  # beside the weights of a model whose backbone is frozen


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    """Which network to build, how large, and from which weights."""

    name: str = "convnet"  # A built-in network, a backbone's OWNER/NAME on the Hugging Face Hub, or your MODULE:NAME
    depth: int = number(10, ge=10, le=1000)  # A wide residual network's layers, which are 6n + 4
    width: int = number(1, ge=1, le=64)  # Multiplies the channels
    norm: Literal["none", "batch", "group"] = "none"  # The normalisation layers
    layers: int = number(4, ge=1, le=100)  # Fully connected layers, with ReLU
    units: int = number(25, ge=1, le=100_000)  # In each layer
    dropout: float = number(0.0, ge=0, lt=1)  # Before the head; in an `mlp`, after every layer. `mc_dropout` needs some
    layer_dropout: dict[str, float] = mapping()  # Single layers' rates in place of `dropout`, as `{1: 0.2, 3: 0.1}`
    # True for torchvision's ImageNet weights; a .safetensors, .pth, .pt or .bin file; or a Hugging Face name
    pretrained: bool | str = False
    options: dict[str, Any] = mapping()  # The arguments of your own network
    path: PathText | None = None  # A folder with the backbone's `config.json` and weights. Nothing is then fetched
    input_size: int | None = number(None, ge=4, le=2048)  # Pixels across inside the model, if not the backbone's own
    frozen: bool | int = False  # True trains the head alone. A number keeps that many first stages fixed
    early_layers: bool = False  # A frozen backbone's head also reads the layers at ¼, ½ and ¾ of its depth

    def __post_init__(self) -> None:
        if self.name not in NETWORKS and not is_reference(self.name) and not self.is_backbone:
            raise ValueError(f"there is no network {self.name!r}. {suggestion(self.name, NETWORKS)}")
        for key in fields(Network):
            if getattr(self, key.name) not in (key.default, {}) and key.name not in self.keys:
                other = "a backbone such as timm/resnet18.a1_in1k" if key.name in BACKBONE_KEYS else "another network"
                raise ValueError(f"{key.name} does not apply to {self.name}: remove it, or choose {other}")
        if self.frozen < 0:
            raise ValueError(f"frozen is true, false or a number of stages, not {self.frozen}")
        if self.early_layers and not self.head_only:
            raise ValueError("early_layers needs the whole backbone frozen: set frozen to true, or remove it")
        if (self.depth - 4) % DEPTH_STEP:
            raise ValueError(f"a wrn's depth is 6n + 4 (10, 16, 22, 28, …), not {self.depth}")
        for layer, rate in self.layer_dropout.items():
            if not (re.fullmatch("[1-9][0-9]*", layer) and int(layer) <= self.layers and 0 <= rate < 1):
                raise ValueError(f"layer_dropout gives a layer from 1 to {self.layers} a rate from 0 to under 1")

    @property
    def is_backbone(self) -> bool:
        """Whether it is a pretrained model in timm's or transformers' format."""
        return bool(self.path or re.fullmatch(HUB_NAME, self.name))

    @property
    def head_only(self) -> bool:
        """Whether the whole backbone is frozen, so that only a head is trained, on features."""
        return self.frozen is True

    @property
    def frozen_stages(self) -> int:
        return 0 if self.head_only else int(self.frozen)

    @property
    def keys(self) -> tuple[str, ...]:
        """The settings that apply to it."""
        return ("name", "dropout", *BACKBONE_KEYS) if self.is_backbone else self.keys_of(self.name)

    def dropout_after(self, layer: int) -> float:
        """The dropout rate after this layer, counted from 1."""
        return self.layer_dropout.get(str(layer), self.dropout)

    @staticmethod
    def keys_of(name: str) -> tuple[str, ...]:
        """The settings that apply to that network."""
        own = BACKBONE_KEYS if re.fullmatch(HUB_NAME, name) else NETWORKS.get(name, ("options",))
        return "name", "dropout", *own

    @staticmethod
    def long_form(name: str) -> dict[str, Any]:
        """`wrn-28-10` or `resnet18`, spelt out as this class's fields."""
        match = re.fullmatch(r"wrn-(\d+)-(\d+)", name)
        if match:
            return {"name": "wrn", "depth": int(match[1]), "width": int(match[2])}
        return {"name": name}
