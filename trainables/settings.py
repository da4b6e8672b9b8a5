"""How one model is built and trained.

Plain dataclasses that import no torch. They are the only schema: pydantic checks sweep files against these very
classes, and reads each field's bounds from its metadata.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, ClassVar, Literal, Self

from trainables.errors import suggestion

TORCHVISION = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"wide_resnet{depth}_2" for depth in (50, 101)),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
)
WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")  # any other `pretrained` is a Hugging Face name


def number(default: float | None, **bounds: float) -> Any:
    """A numeric field. It is strict, so that `lr: true` is not taken for 1."""
    return field(default=default, metadata={"strict": True, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}

    def at(self, key: str) -> Any:
        """The value at a dotted key, such as `sgld.steps`."""
        return reduce(getattr, key.split("."), self)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with new values at dotted keys."""
        settings = self
        for key, value in changes.items():
            name, _, rest = key.partition(".")
            settings = replace(settings, **{name: settings.at(name).changed({rest: value}) if rest else value})
        return settings


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    name: str = "convnet"
    depth: int = number(10, ge=10, le=1000, step=6)  # wrn
    width: int = number(1, ge=1, le=64)  # wrn and convnet
    norm: Literal["none", "batch", "group"] = "none"  # wrn
    dropout: float = number(0.0, ge=0, lt=1)
    pretrained: bool | str = False  # torchvision's networks: its own weights, a file, or a Hugging Face name

    def __post_init__(self) -> None:
        uses = {"convnet": {"width"}, "wrn": {"depth", "width", "norm"}} | {n: {"pretrained"} for n in TORCHVISION}
        if self.name not in uses:
            raise ValueError(f"there is no network {self.name!r}. {suggestion(self.name, uses)}")
        for key in sorted({"depth", "width", "norm", "pretrained"} - uses[self.name]):
            if self.at(key) != self.__dataclass_fields__[key].default:
                raise ValueError(f"{key} does not apply to {self.name}: remove it, or choose another network")
        if (self.depth - 4) % 6:
            raise ValueError(f"a wrn's depth is 6n + 4 (10, 16, 22, 28, …), not {self.depth}")

    @staticmethod
    def long_form(name: str) -> dict[str, Any]:
        """`wrn-28-10` or `resnet18`, spelt out as this class's fields."""
        if match := re.fullmatch(r"wrn-(\d+)-(\d+)", name):
            return {"name": "wrn", "depth": int(match[1]), "width": int(match[2])}
        return {"name": name}


@dataclass(frozen=True, kw_only=True)
class Augment(Settings):
    flip: bool = False  # left to right
    rotate: float = number(0.0, ge=0, le=180)  # degrees, either way


@dataclass(frozen=True, kw_only=True)
class Remedy(Settings):
    """One rung of the guard's ladder. What a method has no setting for is passed over."""

    slope_penalty: float = number(0.0, ge=0)  # raise the weight to this
    lr_factor: float = number(1.0, gt=0)
    steps_factor: float = number(1.0, gt=0, le=4)
    step_size_factor: float = number(1.0, gt=0)
    noise_factor: float = number(1.0, gt=0)
    clip: float | None = number(None, gt=0)
    fresh_chains: bool = False


LADDER = (Remedy(slope_penalty=1.0), *[Remedy(lr_factor=0.5, steps_factor=1.5)] * 3)


@dataclass(frozen=True, kw_only=True)
class Guard(Settings):
    enabled: bool = True
    ladder: tuple[Remedy, ...] = LADDER
    patience: int = number(200, ge=20, le=10_000)  # steps for which the sampler may lose the data before it is a stall


@dataclass(frozen=True, kw_only=True)
class Sgld(Settings):
    steps: int = number(20, ge=1)
    step_size: float = number(1.0, gt=0)
    noise: float = number(0.01, ge=0)
    chains: int | None = number(None, ge=1)  # in each training step; the batch size if left out
    buffer: int = number(10_000, ge=1)
    fresh: float = number(0.05, ge=0, le=1)  # the share of chains that start anew instead of from the buffer
    start: Literal["uniform", "gaussian"] = "uniform"
    clamp: bool = False  # keep samples in [-1, 1]
    clip: float | None = number(None, gt=0)  # the largest |∂f/∂x| that a step follows, for each pixel


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """What every method has."""

    method: str
    network: Network = Network()
    epochs: int = number(10, ge=1)
    batch_size: int = number(64, ge=2)
    lr: float = number(1e-3, gt=0)
    warmup: int = number(50, ge=0)  # steps
    weight_decay: float = number(0.0, ge=0)
    input_noise: float = number(0.0, ge=0)  # added to images in [-1, 1]
    augment: Augment = Augment()
    balance: Literal["none", "sampling", "weights"] = "none"
    standardize: bool = False  # z-score each channel, inside the model
    fast: bool = True  # CUDA graphs and bfloat16, where the device has them
    guard: Guard = Guard()


@dataclass(frozen=True, kw_only=True)
class Classifier(Training):
    method: str = "classifier"


@dataclass(frozen=True, kw_only=True)
class Jem(Training):
    method: str = "jem"
    input_noise: float = number(0.03, ge=0)  # never less than sgld.noise is added
    sgld: Sgld = Sgld()
    energy_penalty: float = number(0.0, ge=0)
    slope_penalty: float = number(0.0, ge=0)
    energy_head: bool = False  # f from a linear head of its own, instead of logsumexp(logits)

    def __post_init__(self) -> None:
        if self.chains > self.sgld.buffer:
            raise ValueError(f"{self.chains} chains do not fit a buffer of {self.sgld.buffer}: raise sgld.buffer")

    @property
    def chains(self) -> int:
        return self.sgld.chains or self.batch_size


METHODS: dict[str, type[Training]] = {"classifier": Classifier, "jem": Jem}
