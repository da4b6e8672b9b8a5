"""What builds a pretrained backbone again with no download. It travels among the weights, as a tensor of JSON."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from trainables.networks.taps import LAST
from trainables.settings import Network

ARCHITECTURE = "architecture"  # the name of that tensor


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A backbone's layers, and the input that it was trained on."""

    library: Literal["timm", "transformers"]
    config: dict[str, Any]  # as that library wrote it
    input_size: int  # pixels across
    mean: list[float]  # of each channel, on the scale of [0, 1]
    std: list[float]
    widths: dict[str, int]  # of the features at each tap
    tap_layers: dict[str, str] | None = None  # the layer of each early tap, if not found by counting layers
    extra_tokens: int | None = None  # such as registers, which follow the class token and show no patch
    takes_bgr: bool | None = None  # the channels are reversed after they are normalised
    digest: str = ""  # of all this and of the pretrained weights

    def tensor(self) -> Tensor:
        stated = {key: value for key, value in asdict(self).items() if value is not None}
        return torch.tensor(list(json.dumps(stated).encode()), dtype=torch.uint8)

    def digest_of(self, weights: Mapping[str, Tensor]) -> str:
        hashed = hashlib.sha256(replace(self, digest="").tensor().numpy().tobytes())
        for name in sorted(weights.keys() - {ARCHITECTURE}):
            hashed.update(name.encode())
            hashed.update(weights[name].contiguous().numpy().tobytes())
        return hashed.hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Backbone(Network):
    """The settings of a pretrained network, with the architecture that its name stands for."""

    architecture: Architecture

    @classmethod
    def of(cls, network: Network, weights: Mapping[str, Tensor]) -> Self:
        """`weights` are the backbone's own, or those of a model that is made of it."""
        architecture = Architecture(**json.loads(weights[ARCHITECTURE].cpu().numpy().tobytes()))
        return cls(**{key.name: network.at(key.name) for key in fields(Network)}, architecture=architecture)

    @property
    def size(self) -> int:
        """Pixels across, to which images are resized inside the model."""
        return self.input_size or self.architecture.input_size

    @property
    def head_columns(self) -> slice:
        """Those that a frozen backbone's head reads, when the features of all taps lie side by side."""
        return slice(None) if self.early_layers else slice(-self.architecture.widths[LAST], None)
