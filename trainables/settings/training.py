"""The settings that every method shares, and what the rest of jemsweep may ask of a method without torch."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from trainables.errors import suggestion
from trainables.settings.base import FLOAT32_MAX, Settings, number
from trainables.settings.network import Network
from trainables.settings.references import is_reference

OOD_SCORES = ("msp", "logpx", "mass", "entropy")
VARIANCES = ("epistemic", "aleatoric")
FITTED_SCORES = ("knn", "mahalanobis", "residual", "pca", "combined")  # on the training images, after training


@dataclass(frozen=True, kw_only=True)
class Augment(Settings):
    """Random changes to each training image."""

    flip: bool = False  # left to right
    rotate: float = number(0.0, ge=0, le=180)  # degrees, either way
    crop: float = number(0.0, ge=0, le=0.9)  # the largest share of the side that is cut away
    shift: float = number(0.0, ge=0, le=0.5)  # a share of the side, either way
    scale: float = number(0.0, ge=0, le=0.9)  # enlarges by a factor within 1 ± this
    brightness: float = number(0.0, ge=0, le=1)  # a share of the range from black to white, either way
    contrast: float = number(0.0, ge=0, le=1)  # a factor within 1 ± this
    gamma: float = number(0.0, ge=0, le=2)  # the exponent's logarithm, either way
    blur: float = number(0.0, ge=0, le=100)  # the largest standard deviation, in pixels at the training size
    noise: float = number(0.0, ge=0, le=10)  # the largest standard deviation, on the scale of [-1, 1]

    @property
    def geometric(self) -> "Augment":
        """The changes that only move the picture."""
        return replace(self, brightness=0.0, contrast=0.0, gamma=0.0, blur=0.0, noise=0.0)


@dataclass(frozen=True, kw_only=True)
class Remedy(Settings):
    """What to change after a divergence. A change that the method has no setting for is skipped."""

    slope_penalty: float = number(0.0, ge=0, most=1e6)  # raise the weight to this
    lr_factor: float = number(1.0, gt=0, least=1e-6, most=1000)
    steps_factor: float = number(1.0, gt=0, le=4)
    step_size_factor: float = number(1.0, gt=0, least=1e-6, most=1000)
    noise_factor: float = number(1.0, gt=0, least=1e-6, most=1000)
    clip: float | None = number(None, gt=0, least=1e-9, most=1e6)
    fresh_chains: bool = False


LADDER = (Remedy(slope_penalty=1.0), *[Remedy(lr_factor=0.5, steps_factor=1.5)] * 3)


@dataclass(frozen=True, kw_only=True)
class Guard(Settings):
    """Whether a diverging run is rolled back, and the remedies that are then tried in turn."""

    enabled: bool = True
    ladder: tuple[Remedy, ...] = LADDER
    patience: int = number(200, ge=20, le=10_000)  # steps for which the sampler may lose the data before it is a stall


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """The settings that every method has."""

    own_score: ClassVar[str | None] = "msp"  # the OOD score that stands for the method
    generative: ClassVar[bool] = False  # whether it draws samples, in training and from a pulled model
    variances: ClassVar[tuple[str, ...]] = ()  # those of VARIANCES that its predictions have

    method: str
    network: Network = Network()  # noqa: RUF009 (it is frozen)
    init: str | None = None  # a pulled model, whose weights it starts from
    epochs: int = number(10, ge=1, most=1_000_000)
    patience: int | None = number(None, ge=1, most=1_000_000)  # epochs with no better one, after which it ends
    epoch_steps: int | None = number(None, ge=1, most=1_000_000)  # one pass over the data if left out
    batch_size: int = number(64, ge=2, most=65_536)
    accumulate: int = number(1, ge=1, most=65_536)  # a batch goes through the network in this many parts
    loss: Literal["cross_entropy", "squared_error"] = "cross_entropy"
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = number(1e-3, gt=0, least=1e-12, usual=10, most=FLOAT32_MAX)
    backbone_lr: float = number(1.0, gt=0, least=1e-9, most=1000)  # the body's rate, as a multiple of `lr`
    momentum: float = number(0.0, ge=0, lt=1)  # of sgd
    warmup: int = number(50, ge=0, most=10_000_000)  # steps
    schedule: Literal["constant", "cosine"] = "constant"
    average: float = number(0.0, ge=0, lt=1)  # the decay of a moving average of the weights, which is then the model
    weight_decay: float = number(0.0, ge=0, most=1000)
    input_noise: float = number(0.0, ge=0, most=10)  # added to images in [-1, 1]
    augment: Augment = Augment()
    balance: Literal["none", "sampling", "weights"] = "none"
    standardize: bool = False  # z-score each channel, inside the model
    scores: tuple[str, ...] | None = None  # the OOD scores to compute, if not the usual ones
    fast: bool = True  # CUDA graphs, bfloat16 and compiling, where they pay
    guard: Guard = Guard()

    def __post_init__(self) -> None:
        if self.batch_size % self.accumulate:
            raise ValueError(f"a batch of {self.batch_size} has no {self.accumulate} equal parts: change accumulate")
        if self.init and self.network.pretrained:
            raise ValueError("init and network.pretrained both give the first weights: remove one")
        if self.init and self.network.head_only:
            raise ValueError("a frozen backbone keeps its pretrained weights: remove init, or freeze only some stages")
        known = (*OOD_SCORES, *self.variances, *FITTED_SCORES)
        for name in self.scores or ():
            if name not in known and not is_reference(name):
                raise ValueError(f"scores names {name!r}, which {self.method} does not have. {suggestion(name, known)}")

    def wants(self, score: str) -> bool:
        """Whether that OOD score is computed. Review needs `msp`, `logpx` and the method's own, so those always are."""
        if score in ("msp", "logpx", self.own_score, *self.variances):
            return True
        if self.scores is None:
            return score != "mass" or not self.network.is_backbone  # `mass` takes a backward pass for each image
        return score in self.scores

    @property
    def starts_trained(self) -> bool:
        """Whether its first weights come from a file, and are not random."""
        return bool(self.init or self.network.pretrained or self.network.is_backbone)

    @property
    def references(self) -> list[str]:
        """The user's own code that it needs."""
        return [name for name in (self.method, self.network.name, *(self.scores or ())) if is_reference(name)]

    def steps(self, images: int) -> int:
        """The training steps in one epoch over this many images."""
        return self.epoch_steps or max(1, images // self.batch_size)

    def check_workers(self, workers: int) -> None:
        """Raises ValueError unless every part of a step can be dealt evenly to this many workers."""
        parts = "" if self.accumulate == 1 else f" in {self.accumulate} parts"
        for key, count in ("batch_size", self.batch_size), ("sgld.chains", self.chains):
            if count % (workers * self.accumulate):
                multiple = workers * self.accumulate
                raise ValueError(
                    f"{key} is {count}, which {workers} workers cannot share evenly{parts}: "
                    f"make it a multiple of {multiple}"
                )

    @property
    def networks(self) -> int:
        """How many it trains side by side."""
        return 1

    @property
    def chains(self) -> int:
        """The samples that it draws in each training step."""
        return 0

    @property
    def sampler_steps(self) -> int:
        """The passes through the network that each sample takes in a training step."""
        return 0

    def remedied(self, remedy: Remedy) -> dict[str, Any]:
        """The values that this remedy asks for, by dotted key."""
        return {"lr": self.lr * remedy.lr_factor}

    def ignored(self) -> dict[str, str]:
        """The dotted keys whose values have no effect on this model, each with the reason."""
        network, reasons = self.network, {}
        if self.optimizer != "sgd":
            reasons["momentum"] = "only the optimizer sgd takes it"
        if network.head_only:
            reasons["augment"] = "a frozen backbone's features are computed once, from the images as they are"
            reasons["backbone_lr"] = "the whole backbone is frozen"
        if self.starts_trained:
            reasons["standardize"] = "the first weights bring the normalisation that they were trained with"
        if len(network.layer_dropout) == network.layers:
            reasons["network.dropout"] = "layer_dropout names every layer"
        if self.patience and self.patience >= self.epochs:
            reasons["patience"] = "it is no shorter than the training"
        if not self.generative:
            reasons["guard.patience"] = f"it is about a sampler, and {self.method} has none"
        if not self.guard.enabled:
            reasons |= dict.fromkeys(("guard.ladder", "guard.patience"), "the guard is off")
        return reasons
