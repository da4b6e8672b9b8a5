"""The settings that every method shares, and what the rest of jemsweep may ask of a method without torch."""

# ruff: noqa: RUF009 (a frozen default may be shared)

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from trainables.errors import suggestion
from trainables.settings.base import FLOAT32_MAX, PathText, Settings, number
from trainables.settings.network import Network
from trainables.settings.references import is_reference

OOD_SCORES = ("msp", "logpx", "mass", "entropy")
VARIANCES = ("epistemic", "aleatoric")
FITTED_SCORES = ("knn", "mahalanobis", "residual", "pca", "combined")  # on the training images, after training


@dataclass(frozen=True, kw_only=True)
class Augment(Settings):
    """Random changes to each training image."""

    flip: bool = False  # Mirrors it left to right, half of the time. That moves the heart
    rotate: float = number(0.0, ge=0, le=180)  # Turns it by up to these degrees, either way
    crop: float = number(0.0, ge=0, le=0.9)  # Cuts away up to this share of the side, and enlarges the rest
    shift: float = number(0.0, ge=0, le=0.5)  # Moves it by up to this share of the side
    scale: float = number(0.0, ge=0, le=0.9)  # Enlarges it by a factor within 1 ± this
    brightness: float = number(0.0, ge=0, le=1)  # Adds or takes up to this share of the range from black to white
    contrast: float = number(0.0, ge=0, le=1)  # Multiplies its contrast by a factor within 1 ± this
    gamma: float = number(0.0, ge=0, le=2)  # Raises it to a power whose logarithm is within ± this
    blur: float = number(0.0, ge=0, le=100)  # A blur's largest standard deviation, in pixels
    noise: float = number(0.0, ge=0, le=10)  # The noise's largest standard deviation, on the scale of [−1, 1]

    @property
    def geometric(self) -> "Augment":
        """The changes that only move the picture."""
        return replace(self, brightness=0.0, contrast=0.0, gamma=0.0, blur=0.0, noise=0.0)


@dataclass(frozen=True, kw_only=True)
class Remedy(Settings):
    """What to change after a divergence. A change that the method has no setting for is skipped."""

    slope_penalty: float = number(0.0, ge=0, le=1e6)  # Raises `slope_penalty` to this
    lr_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `lr`
    steps_factor: float = number(1.0, gt=0, le=4)  # Multiplies `sgld.steps`
    step_size_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `sgld.step_size`
    noise_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `sgld.noise`
    clip: float | None = number(None, ge=1e-9, le=1e6)  # Sets `sgld.clip`
    fresh_chains: bool = False  # Starts the replay buffer anew


# The first remedy is for the papers' recipes. It is passed over where the slope penalty is on, as it is by default.
LADDER = (Remedy(slope_penalty=1.0), *[Remedy(lr_factor=0.5, steps_factor=1.5)] * 3)


@dataclass(frozen=True, kw_only=True)
class Guard(Settings):
    """Whether a diverging run is rolled back, and the remedies that are then tried in turn."""

    enabled: bool = True  # Whether a diverging trial is rolled back
    ladder: tuple[Remedy, ...] = LADDER  # Remedies, of which each restart applies the next that changes something
    patience: int = number(200, ge=20, le=10_000)  # Steps for which samples may stay far from the data before a stall


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """The settings that every method has."""

    own_score: ClassVar[str | None] = "msp"  # the OOD score that stands for the method
    generative: ClassVar[bool] = False  # whether it draws samples, in training and from a pulled model
    variances: ClassVar[tuple[str, ...]] = ()  # those of VARIANCES that its predictions have

    method: str  # How it is trained and predicts
    network: Network = Network()  # A name or `wrn-DEPTH-WIDTH` may stand alone
    init: PathText | None = None  # A pulled model whose weights it starts from, and by default whose network it has
    epochs: int = number(10, ge=1, le=1_000_000)  # In a trial
    patience: int | None = number(None, ge=1, le=1_000_000)  # Epochs with no better one, after which a trial ends
    epoch_steps: int | None = number(None, ge=1, le=1_000_000)  # Steps in an epoch; one pass's full batches if left out
    batch_size: int = number(64, ge=2, le=65_536)  # Images in a step
    # A batch and its chains pass in this many parts, which batch norm sees singly. It doubles when memory runs out
    accumulate: int = number(1, ge=1, le=65_536)
    loss: Literal["cross_entropy", "squared_error"] = "cross_entropy"  # The squared error is of the probabilities
    optimizer: Literal["adamw", "sgd"] = "adamw"  # The optimiser
    lr: float = number(1e-3, ge=1e-12, le=FLOAT32_MAX, warn_above=10)  # The learning rate. Above 10 it brings a warning
    backbone_lr: float = number(1.0, ge=1e-9, le=1000)  # The rate of all but the head, as a multiple of `lr`
    momentum: float = number(0.0, ge=0, lt=1)  # Of `sgd`
    warmup: int = number(50, ge=0, le=10_000_000)  # Steps over which the rate rises from 0
    schedule: Literal["constant", "cosine"] = "constant"  # A cosine's rate falls to 0 at the last step
    average: float = number(0.0, ge=0, lt=1)  # Each step's decay of a moving average of the weights, which is the model
    weight_decay: float = number(0.0, ge=0, le=1000)  # The optimiser's
    input_noise: float = number(0.0, ge=0, le=10)  # Added to images in [−1, 1]. A JEM's default is 0.03
    augment: Augment = Augment()  # Random changes to each training image. A JEM's density sees only the first five
    # Draws each class equally often, or weighs the loss. Both favour rare classes, so expect a worse ECE
    balance: Literal["none", "sampling", "weights"] = "none"
    standardize: bool = False  # Z-scores each channel inside the model
    # OOD scores besides `msp`, `logpx` and the method's own. If left out, all; on a backbone, all but `mass`
    scores: tuple[str, ...] | None = None
    fast: bool = True  # CUDA graphs, bfloat16 and compiling, where they pay
    guard: Guard = Guard()  # The rescue of a diverging trial; `false` switches it off

    def __post_init__(self) -> None:
        if not self.accumulate or self.batch_size % self.accumulate:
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
