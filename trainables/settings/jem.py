"""The settings of a joint energy-based model and of its sampler."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from trainables.settings.base import FLOAT32_MAX, Settings, number
from trainables.settings.training import Augment, Remedy, Training


@dataclass(frozen=True, kw_only=True)
class Sgld(Settings):
    """The sampler: stochastic gradient Langevin dynamics, with a replay buffer."""

    steps: int = number(20, ge=1, most=10_000)
    step_size: float = number(1.0, gt=0, least=1e-9, usual=1000, most=FLOAT32_MAX)
    noise: float = number(0.01, ge=0, most=10)
    chains: int | None = number(None, ge=1, most=65_536)  # in each training step; the batch size if left out
    buffer: int = number(10_000, ge=1, most=10_000_000)
    fresh: float = number(0.05, ge=0, le=1)  # the share of chains that start anew instead of from the buffer
    start: Literal["uniform", "gaussian", "classes"] = "uniform"  # a Gaussian for all the data, or for each class
    clamp: bool = False  # keep samples in [-1, 1]
    clip: float | None = number(None, gt=0, least=1e-9, most=1e6)  # the largest |∂f/∂x| followed, for each pixel


@dataclass(frozen=True, kw_only=True)
class Jem(Training):
    """A classifier whose logits are trained to be a density as well."""

    own_score: ClassVar[str] = "logpx"
    generative = True

    method: str = "jem"
    input_noise: float = number(0.03, ge=0, most=10)  # never less than sgld.noise is added
    sgld: Sgld = Sgld()
    energy_penalty: float = number(0.0, ge=0, most=1e6)
    slope_penalty: float = number(0.0, ge=0, most=1e6)  # the weight of the squared gradient norm ‖∂f/∂x‖²
    energy_head: bool = False  # f from a linear head of its own, instead of logsumexp(logits)
    augment_density: bool = True  # if not, only the cross-entropy sees flipped, rotated or moved images

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chains > self.sgld.buffer:
            raise ValueError(f"{self.chains} chains do not fit a buffer of {self.sgld.buffer}: raise sgld.buffer")
        if self.chains % self.accumulate:
            raise ValueError(f"{self.chains} chains have no {self.accumulate} equal parts: change accumulate")

    @property
    def chains(self) -> int:
        return self.sgld.chains or self.batch_size

    @property
    def sampler_steps(self) -> int:
        return self.sgld.steps

    @property
    def density_augment(self) -> Augment:
        """What the density sees. Never a dimmed, blurred or noisy image: it would learn to find those familiar."""
        return self.augment.geometric if self.augment_density else Augment()

    def remedied(self, remedy: Remedy) -> dict[str, Any]:
        return super().remedied(remedy) | {
            "slope_penalty": max(self.slope_penalty, remedy.slope_penalty),
            "sgld.steps": math.ceil(self.sgld.steps * remedy.steps_factor),
            "sgld.step_size": self.sgld.step_size * remedy.step_size_factor,
            "sgld.noise": self.sgld.noise * remedy.noise_factor,
            "sgld.clip": remedy.clip or self.sgld.clip,
        }

    def ignored(self) -> dict[str, str]:
        reasons = super().ignored()
        if self.network.head_only:
            of_images = ("sgld.noise", "sgld.start", "sgld.clamp", "sgld.clip")
            reasons |= dict.fromkeys(of_images, "a frozen backbone's features are sampled by exact Langevin dynamics")
        elif self.input_noise <= self.sgld.noise:
            reasons["input_noise"] = "a JEM adds at least sgld.noise to its images"
        if self.augment.geometric == Augment() or self.network.head_only:
            reasons["augment_density"] = "no image is flipped, rotated or moved"
        if self.sgld.fresh == 1:
            reasons["sgld.buffer"] = "with sgld.fresh at 1, no chain comes from the buffer"
        return reasons
