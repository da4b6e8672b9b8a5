"""The settings of a network, and the names of those that are built in."""

import re
from dataclasses import dataclass, fields
from typing import Any, Literal

from trainables.errors import suggestion
from trainables.settings.base import Settings, mapping, number
from trainables.settings.references import is_reference

TORCHVISION = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"wide_resnet{depth}_2" for depth in (50, 101)),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
)
NETWORKS = {  # each name, with the settings that it takes
    "convnet": ("width", "norm"),
    "wrn": ("depth", "width", "norm"),
    "mlp": ("layers", "units", "layer_dropout"),
    **dict.fromkeys(TORCHVISION, ("pretrained",)),
}
WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")  # any other `pretrained` is a Hugging Face name


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    """Which network to build, how large, and from which weights."""

    name: str = "convnet"  # or MODULE:NAME, a user's own
    depth: int = number(10, ge=10, le=1000, step=6)
    width: int = number(1, ge=1, le=64)
    norm: Literal["none", "batch", "group"] = "none"
    layers: int = number(4, ge=1, le=100)
    units: int = number(25, ge=1, le=100_000)
    dropout: float = number(0.0, ge=0, lt=1)  # before the head; in an mlp, after every layer
    layer_dropout: dict[str, float] = mapping()  # in place of `dropout`, for an mlp's layers counted from 1
    pretrained: bool | str = False  # torchvision's own weights, a file, or a Hugging Face name
    options: dict[str, Any] = mapping()  # the arguments of a user's own network

    def __post_init__(self) -> None:
        if self.name not in NETWORKS and not is_reference(self.name):
            raise ValueError(f"there is no network {self.name!r}. {suggestion(self.name, NETWORKS)}")
        for key in fields(self):
            if key.name not in self.keys_of(self.name) and self.at(key.name) not in (key.default, {}):
                raise ValueError(f"{key.name} does not apply to {self.name}: remove it, or choose another network")
        if (self.depth - 4) % 6:
            raise ValueError(f"a wrn's depth is 6n + 4 (10, 16, 22, 28, …), not {self.depth}")
        for layer, rate in self.layer_dropout.items():
            if layer not in map(str, range(1, self.layers + 1)) or not 0 <= rate < 1:
                raise ValueError(f"layer_dropout gives a layer from 1 to {self.layers} a rate from 0 to under 1")

    def dropout_after(self, layer: int) -> float:
        """The dropout rate after this layer, counted from 1."""
        return self.layer_dropout.get(str(layer), self.dropout)

    @staticmethod
    def keys_of(name: str) -> tuple[str, ...]:
        """The settings that apply to that network."""
        return "name", "dropout", *NETWORKS.get(name, ["options"])

    @staticmethod
    def long_form(name: str) -> dict[str, Any]:
        """`wrn-28-10` or `resnet18`, spelt out as this class's fields."""
        match = re.fullmatch(r"wrn-(\d+)-(\d+)", name)
        if match:
            return {"name": "wrn", "depth": int(match[1]), "width": int(match[2])}
        return {"name": name}
