"""The settings of a joint energy-based model and of its sampler."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from trainables.errors import InputError, suggestion
from trainables.settings.base import FLOAT32_MAX, Settings, mapping, number
from trainables.settings.density import OUTLIER_ALTERATIONS, Density
from trainables.settings.guard import Remedy
from trainables.settings.references import is_reference
from trainables.settings.training import Training

SAMPLERS = ("langevin", "unit")
STARTS = ("uniform", "gaussian", "classes", "outliers")
LOSSES = ("likelihood", "bounded")


def _check_name(key: str, name: str, built_in: tuple[str, ...]) -> None:
    if name not in built_in and not is_reference(name):
        raise ValueError(f"{key} cannot be {name!r}. {suggestion(name, built_in)} Your own is written MODULE:NAME.")


@dataclass(frozen=True, kw_only=True)
class Sgld(Settings):
    """The sampler: by default stochastic gradient Langevin dynamics, with a replay buffer."""

    sampler: str = "langevin"  # `langevin`; `unit`, whose steps have the length `step_size`; or your MODULE:NAME
    steps: int = number(5, ge=1, le=10_000)  # Sampler steps in each training step
    # Multiplies ∂f/∂x. If left out, 2, or 0.25 on a pretrained network that trains. Warns above 1,000
    step_size: float = number(None, ge=1e-9, le=FLOAT32_MAX, warn_above=1000)
    noise: float = number(0.01, ge=0, le=10)  # The standard deviation of each step's noise
    chains: int | None = number(None, ge=1, le=65_536)  # Samples in each training step; `batch_size` if left out
    # Samples kept for replay, or 0 for none. At 224 px, 10,000 take 2 GB a channel
    buffer: int = number(10_000, ge=0, le=10_000_000)
    fresh: float = number(0.05, ge=0, le=1)  # The share of chains that start anew
    # New chains: `uniform` noise, a `gaussian` of the data or of its `classes`, made-up `outliers`, or your MODULE:NAME
    start: str = "gaussian"
    # A `low_rank` Gaussian has 128 components, from 2,048 images. So has a `full` one above 4,096 values an image
    covariance: Literal["low_rank", "full"] = "low_rank"
    clamp: bool = True  # Keeps samples in [−1, 1]
    clip: float | None = number(None, ge=1e-9, le=1e6)  # The largest ∂f/∂x that a step follows, for each pixel
    conditional: bool = False  # Each chain climbs log p(x, y) for a label of the batch, and not log p(x)
    # The steps rise from 0 to `steps`, by one whenever f tells 1,000 samples from the data with this AUROC
    rise_at: float | None = number(None, ge=0.5, le=1)
    options: dict[str, Any] = mapping()  # For your own sampler and start, laid over the model's `options`

    def __post_init__(self) -> None:
        _check_name("sampler", self.sampler, SAMPLERS)
        _check_name("start", self.start, STARTS)


@dataclass(frozen=True, kw_only=True)
class Jem(Density):
    """A classifier that is trained to be a density as well: by default against samples and made-up outliers."""

    own_score: ClassVar[str] = "logpx"
    generative = True

    method: str = "jem"
    input_noise: float = number(0.03, ge=0, le=10)
    outliers: float = number(1.0, ge=0, le=1e6)
    sgld: Sgld = Sgld()  # The sampler
    # What f loses on data and samples: their `likelihood`'s gap, a `bounded` logistic loss, or your MODULE:NAME
    generative_loss: str = "likelihood"
    generative_weight: float = number(0.1, ge=0, le=1e6)  # Multiplies that loss and its two penalties
    energy_penalty: float = number(0.0, ge=0, le=1e6)  # Adds this · (mean f(data)² + mean f(samples)²) to the loss
    # Adds this · step_size · mean ‖∂f/∂x‖² of data and samples to the loss. At 0, as in the papers, most runs diverge
    slope_penalty: float = number(1.0, ge=0, le=1e6)
    options: dict[str, Any] = mapping()  # The settings of your own code

    def __post_init__(self) -> None:
        if self.network.head_only and (self.method != "jem" or self.sgld.sampler == "unit"):
            raise ValueError(
                "a wholly frozen backbone gives features, and this JEM needs images: "
                "set network.frozen to false or to a number of stages"
            )
        super().__post_init__()
        if self.sgld.step_size is None:  # a pretrained network's slope is rough, so that long steps only add noise
            is_tuned = self.network.pretrained or (self.network.is_backbone and not self.network.head_only)
            object.__setattr__(self, "sgld", replace(self.sgld, step_size=0.25 if is_tuned else 2.0))
        _check_name("generative_loss", self.generative_loss, LOSSES)
        if 0 < (buffer := self.sgld.buffer) < self.chains:
            raise ValueError(f"{self.chains} chains do not fit a buffer of {buffer}: change sgld.buffer or sgld.chains")

    @classmethod
    def of(cls, settings: Training) -> "Jem":
        """A user's subclass of the JEM may name none of a JEM's keys, and then has their defaults."""
        if isinstance(settings, Jem):
            return settings
        given: dict[str, Any] = vars(settings) | {"input_noise": settings.input_noise or cls.input_noise}
        try:
            return cls(**given)
        except ValueError as error:
            raise InputError(f"{settings.method}: {error}.") from None

    @property
    def chains(self) -> int:
        return self.sgld.chains or self.batch_size

    @property
    def batches(self) -> dict[str, int]:
        return super().batches | {"sgld.chains": self.chains}

    @property
    def sampler_steps(self) -> int:
        return self.sgld.steps

    @property
    def seen_alterations(self) -> frozenset[str]:
        return OUTLIER_ALTERATIONS if self.sgld.start == "outliers" else super().seen_alterations

    @property
    def references(self) -> list[str]:
        parts = (self.sgld.sampler, self.sgld.start, self.generative_loss)
        return [*super().references, *filter(is_reference, parts)]

    def remedied(self, remedy: Remedy) -> dict[str, Any]:
        weight = self.generative_weight
        if remedy.slope_penalty > self.slope_penalty and remedy.generative_weight is not None:
            weight = min(weight, remedy.generative_weight)
        return super().remedied(remedy) | {
            "slope_penalty": max(self.slope_penalty, remedy.slope_penalty),
            "generative_weight": weight,
            "sgld.steps": math.ceil(self.sgld.steps * remedy.steps_factor),
            "sgld.step_size": self.sgld.step_size * remedy.step_size_factor,
            "sgld.noise": self.sgld.noise * remedy.noise_factor,
            "sgld.clip": remedy.clip or self.sgld.clip,
        }

    def ignored(self) -> dict[str, str]:
        reasons, sgld = super().ignored(), self.sgld
        if self.network.head_only:
            of_images = ("sgld.noise", "sgld.start", "sgld.covariance", "sgld.clamp", "sgld.clip")
            reasons |= dict.fromkeys(of_images, "a frozen backbone's features are sampled by exact Langevin dynamics")
        elif sgld.noise and self.input_noise <= sgld.noise:
            reasons["input_noise"] = "a JEM adds at least sgld.noise to its images"
        if sgld.sampler == "unit":
            reasons |= dict.fromkeys(
                ("sgld.clamp", "sgld.clip"), "the sampler unit bounds its steps and samples anyway"
            )
        if sgld.start == "uniform":
            reasons["sgld.covariance"] = "the chains start from no Gaussian"
        if not sgld.buffer:
            reasons["sgld.fresh"] = "with no buffer, every chain starts anew"
        elif sgld.fresh == 1:
            reasons["sgld.buffer"] = "with sgld.fresh at 1, no chain comes from the buffer"
        if self.generative_loss == "bounded":
            reasons["guard.patience"] = "under a bounded loss the samples are meant to stay apart from the data"
        if not self.references:
            reasons |= dict.fromkeys(("options", "sgld.options"), "no part of this JEM is your own")
        return reasons
