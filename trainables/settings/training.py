"""The settings that every method shares, and what the rest of jemsweep may ask of a method without torch."""

# ruff: noqa: RUF009 (a frozen default may be shared)

from dataclasses import dataclass
from typing import Any, Literal

from trainables.settings.augment import Adversarial, Augment
from trainables.settings.base import FLOAT32_MAX, PathText, number
from trainables.settings.guard import Guard, Remedy
from trainables.settings.scoring import Scoring


@dataclass(frozen=True, kw_only=True)
class Training(Scoring):
    """The settings that every method has."""

    init: PathText | None = None  # A pulled model whose weights it starts from, and by default whose network it has
    epochs: int = number(10, ge=1, le=1_000_000)  # In a trial
    patience: int | None = number(None, ge=1, le=1_000_000)  # Epochs with no better one, after which a trial ends
    epoch_steps: int | None = number(None, ge=1, le=1_000_000)  # Steps in an epoch; one pass's full batches if left out
    batch_size: int = number(64, ge=2, le=65_536)  # Images in a step
    # A batch and its chains pass in this many parts, which batch norm sees singly. It doubles when memory runs out
    accumulate: int = number(1, ge=1, le=65_536)
    loss: Literal["cross_entropy", "squared_error"] = "cross_entropy"  # The squared error is of the probabilities
    optimizer: Literal["adamw", "adam", "sgd", "nesterov"] = "adamw"  # `adam` adds the weight decay to the gradient
    lr: float = number(1e-3, ge=1e-12, le=FLOAT32_MAX, warn_above=10)  # The learning rate. Above 10 it brings a warning
    backbone_lr: float = number(1.0, ge=1e-9, le=1000)  # The rate of all but the head, as a multiple of `lr`
    momentum: float = number(0.0, ge=0, lt=1)  # Of `sgd` and `nesterov`
    warmup: int = number(50, ge=0, le=10_000_000)  # Steps over which the rate rises from 0
    schedule: Literal["constant", "cosine", "steps"] = "constant"  # A cosine's rate falls to 0 at the last step
    decay_at: tuple[float, ...] = (0.5, 0.75)  # The shares of the training after which `steps` lowers the rate
    decay: float = number(0.1, gt=0, le=1)  # What `steps` then multiplies it by
    # The radius ρ of adaptive sharpness-aware steps (Kwon et al. 2021), each of which takes two passes
    sharpness: float = number(0.0, ge=0, le=1000)
    average: float = number(0.0, ge=0, lt=1)  # Each step's decay of a moving average of the weights, which is the model
    weight_decay: float = number(0.0, ge=0, le=1000)  # The optimiser's
    input_noise: float = number(0.0, ge=0, le=10)  # Added to images in [−1, 1]. A JEM's default is 0.03
    augment: Augment = Augment()  # Random changes to each training image. A density sees only those that move it
    adversarial: Adversarial = Adversarial()  # Adversarial training
    # Draws each class equally often, or weighs the loss. Both favour rare classes, so expect a worse ECE
    balance: Literal["none", "sampling", "weights"] = "none"
    standardize: bool = False  # Z-scores each channel inside the model
    fast: bool = True  # CUDA graphs, bfloat16 and compiling, where they pay
    guard: Guard = Guard()  # The rescue of a diverging trial; `false` switches it off

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, count in self.batches.items():
            if not self.accumulate or count % self.accumulate:
                raise ValueError(
                    f"{key} is {count}, which has no {self.accumulate} equal parts: change it or accumulate"
                )
        if not all(0 < share < 1 for share in self.decay_at):
            raise ValueError("decay_at lists shares of the training, between 0 and 1: epoch 160 of 200 is 0.8")
        if self.optimizer == "nesterov" and not self.momentum:
            raise ValueError("the optimizer nesterov needs a momentum: set it, to 0.9 for example")
        if self.init and self.network.pretrained:
            raise ValueError("init and network.pretrained both give the first weights: remove one")
        if self.adversarial.radius and self.network.head_only:
            raise ValueError(
                "a frozen backbone's features are computed once, so no attack can change them: "
                "remove adversarial, or freeze only some stages"
            )
        if self.init and self.network.head_only:
            raise ValueError("a frozen backbone keeps its pretrained weights: remove init, or freeze only some stages")

    @property
    def starts_trained(self) -> bool:
        """Whether its first weights come from a file, and are not random."""
        return bool(self.init or self.network.pretrained or self.network.is_backbone)

    def steps(self, images: int) -> int:
        """The training steps in one epoch over this many images."""
        return self.epoch_steps or max(1, images // self.batch_size)

    def check_workers(self, workers: int) -> None:
        """Raises ValueError unless every part of a step can be dealt evenly to this many workers."""
        parts = "" if self.accumulate == 1 else f" in {self.accumulate} parts"
        for key, count in self.batches.items():
            if count % (workers * self.accumulate):
                multiple = workers * self.accumulate
                raise ValueError(
                    f"{key} is {count}, which {workers} workers cannot share evenly{parts}: "
                    f"make it a multiple of {multiple}"
                )

    @property
    def batches(self) -> dict[str, int]:
        """The size of each batch of a step, by its key."""
        return {"batch_size": self.batch_size}

    @property
    def networks(self) -> int:
        """How many it trains side by side."""
        return 1

    @property
    def chains(self) -> int:
        """The samples that it draws in each training step."""
        return 0

    @property
    def uses_unlabelled(self) -> bool:
        """Whether it learns from images that have no label."""
        return False

    @property
    def seen_alterations(self) -> frozenset[str]:
        """The keys of an altered OOD set in whose way its made-up outliers are made."""
        return frozenset()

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
        if self.optimizer not in ("sgd", "nesterov"):
            reasons["momentum"] = "only the optimizers sgd and nesterov take it"
        if self.schedule != "steps":
            reasons |= dict.fromkeys(("decay_at", "decay"), "only the schedule steps takes it")
        if not self.adversarial.radius:
            reasons["adversarial.steps"] = "adversarial.radius is 0"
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
