"""How one model is built and trained.

Plain dataclasses that import no torch. They are the only schema: pydantic checks sweep files against these very
classes, and reads each field's bounds from its metadata.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any, ClassVar, Literal, Self

from trainables.errors import suggestion
from trainables.settings.references import is_reference

TORCHVISION = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"wide_resnet{depth}_2" for depth in (50, 101)),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
)
NETWORKS = {  # and the settings that each takes
    "convnet": ("width", "norm"),
    "wrn": ("depth", "width", "norm"),
    "mlp": ("layers", "units", "layer_dropout"),
    **dict.fromkeys(TORCHVISION, ("pretrained",)),
}
OOD_SCORES = ("msp", "logpx", "mass", "entropy")
VARIANCES = ("epistemic", "aleatoric")
WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")  # any other `pretrained` is a Hugging Face name


def number(default: float | None, **bounds: float) -> Any:
    """A numeric field. It is strict, so that `lr: true` is not taken for 1."""
    return field(default=default, metadata={"strict": True, **bounds})


def mapping() -> Any:
    """A field whose keys the user chooses."""
    return field(default_factory=dict, hash=False)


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
    name: str = "convnet"  # or MODULE:NAME, a user's own
    depth: int = number(10, ge=10, le=1000, step=6)
    width: int = number(1, ge=1, le=64)
    norm: Literal["none", "batch", "group"] = "none"
    layers: int = number(4, ge=1, le=100)
    units: int = number(25, ge=1, le=100_000)
    dropout: float = number(0.0, ge=0, lt=1)  # before the head; in an mlp, after every layer
    layer_dropout: dict[str, float] = mapping()  # in place of `dropout`, for an mlp's layers counted from 1
    pretrained: bool | str = False  # torchvision's own weights, a file, or a Hugging Face name
    options: dict[str, Any] = mapping()  # the arguments of a user's own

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
        return self.layer_dropout.get(str(layer), self.dropout)

    @staticmethod
    def keys_of(name: str) -> tuple[str, ...]:
        """The settings that apply to that network."""
        return "name", "dropout", *NETWORKS.get(name, ["options"])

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
    start: Literal["uniform", "gaussian", "classes"] = "uniform"  # a Gaussian for all the data, or for each class
    clamp: bool = False  # keep samples in [-1, 1]
    clip: float | None = number(None, gt=0)  # the largest |∂f/∂x| that a step follows, for each pixel


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """What every method has."""

    variances: ClassVar[tuple[str, ...]] = ()  # those of VARIANCES that its predictions have

    method: str
    network: Network = Network()
    init: str | None = None  # a pulled model, whose weights it starts from
    epochs: int = number(10, ge=1)
    epoch_steps: int | None = number(None, ge=1)  # one pass over the data if left out
    batch_size: int = number(64, ge=2)
    accumulate: int = number(1, ge=1)  # a batch goes through the network in this many parts
    loss: Literal["cross_entropy", "squared_error"] = "cross_entropy"
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = number(1e-3, gt=0)
    momentum: float = number(0.0, ge=0, lt=1)  # of sgd
    warmup: int = number(50, ge=0)  # steps
    schedule: Literal["constant", "cosine"] = "constant"
    average: float = number(0.0, ge=0, lt=1)  # the decay of a moving average of the weights, which is then the model
    weight_decay: float = number(0.0, ge=0)
    input_noise: float = number(0.0, ge=0)  # added to images in [-1, 1]
    augment: Augment = Augment()
    balance: Literal["none", "sampling", "weights"] = "none"
    standardize: bool = False  # z-score each channel, inside the model
    fast: bool = True  # CUDA graphs, bfloat16 and compiling, where they pay
    guard: Guard = Guard()

    def __post_init__(self) -> None:
        if self.batch_size % self.accumulate:
            raise ValueError(f"a batch of {self.batch_size} has no {self.accumulate} equal parts: change accumulate")
        if self.init and self.network.pretrained:
            raise ValueError("init and network.pretrained both give the first weights: remove one")

    @property
    def references(self) -> list[str]:
        """The user's own code that it needs."""
        return [name for name in (self.method, self.network.name) if is_reference(name)]

    def steps(self, images: int) -> int:
        """In one epoch."""
        return self.epoch_steps or max(1, images // self.batch_size)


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
    augment_density: bool = True  # if not, only the cross-entropy sees flipped and rotated images

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chains > self.sgld.buffer:
            raise ValueError(f"{self.chains} chains do not fit a buffer of {self.sgld.buffer}: raise sgld.buffer")
        if self.chains % self.accumulate:
            raise ValueError(f"{self.chains} chains have no {self.accumulate} equal parts: change accumulate")

    @property
    def chains(self) -> int:
        return self.sgld.chains or self.batch_size


@dataclass(frozen=True, kw_only=True)
class Sampled(Training):
    """A method whose prediction is a mean over random draws."""

    variances: ClassVar[tuple[str, ...]] = VARIANCES

    draws: int = number(20, ge=2, le=10_000)
    draw_seed: int = number(0, ge=0)


@dataclass(frozen=True, kw_only=True)
class McDropout(Sampled):
    method: str = "mc_dropout"

    def __post_init__(self) -> None:
        super().__post_init__()
        network = self.network
        if not (network.dropout or any(network.layer_dropout.values()) or is_reference(network.name)):
            raise ValueError("MC dropout needs a network with dropout: set network.dropout, to 0.1 for example")


@dataclass(frozen=True, kw_only=True)
class Laplace(Sampled):
    method: str = "laplace"


@dataclass(frozen=True, kw_only=True)
class Heteroscedastic(Sampled):
    variances = ("aleatoric",)

    method: str = "heteroscedastic"


@dataclass(frozen=True, kw_only=True)
class Pbp(Sampled):
    method: str = "pbp"
    network: Network = Network(name="mlp")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network.name != "mlp" or self.init:
            raise ValueError("pbp trains an mlp of its own: set network to mlp, and give no init")


@dataclass(frozen=True, kw_only=True)
class Ensemble(Training):
    variances = VARIANCES

    method: str = "ensemble"
    members: int = number(5, ge=2, le=100)


@dataclass(frozen=True, kw_only=True)
class OwnMethod(Training):
    """`method: MODULE:NAME`. Its settings are not in that module, so reading a sweep never runs a user's code."""

    variances = VARIANCES

    options: dict[str, Any] = mapping()


METHODS: dict[str, type[Training]] = {
    kind.method: kind for kind in (Classifier, Jem, McDropout, Laplace, Ensemble, Heteroscedastic, Pbp)
}
