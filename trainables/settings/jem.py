"""The settings of a joint energy-based model and of its sampler."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from trainables.settings.augment import Augment
from trainables.settings.base import FLOAT32_MAX, Settings, number
from trainables.settings.guard import Remedy
from trainables.settings.training import Training


@dataclass(frozen=True, kw_only=True)
class Sgld(Settings):
    """The sampler: stochastic gradient Langevin dynamics, with a replay buffer."""

    steps: int = number(20, ge=1, le=10_000)  # Sampler steps in each training step
    step_size: float = number(1.0, ge=1e-9, le=FLOAT32_MAX, warn_above=1000)  # Multiplies ∂f/∂x. Warns above 1,000
    noise: float = number(0.01, ge=0, le=10)  # The standard deviation of each step's noise
    chains: int | None = number(None, ge=1, le=65_536)  # Samples in each training step; `batch_size` if left out
    buffer: int = number(10_000, ge=1, le=10_000_000)  # Samples kept for replay. At 224 px, 10,000 take 2 GB a channel
    fresh: float = number(0.05, ge=0, le=1)  # The share of chains that start anew
    # New chains begin as noise, or from a Gaussian (2,048 images, 128 components) of all the data or of each class
    start: Literal["uniform", "gaussian", "classes"] = "uniform"
    clamp: bool = False  # Keeps samples in [−1, 1]
    clip: float | None = number(None, ge=1e-9, le=1e6)  # The largest ∂f/∂x that a step follows, for each pixel


@dataclass(frozen=True, kw_only=True)
class Jem(Training):
    """A classifier whose logits are trained to be a density as well."""

    own_score: ClassVar[str] = "logpx"
    generative = True

    method: str = "jem"
    input_noise: float = number(0.03, ge=0, le=10)
    sgld: Sgld = Sgld()  # The sampler
    energy_penalty: float = number(0.0, ge=0, le=1e6)  # Adds this · (mean f(data)² + mean f(samples)²) to the loss
    # Adds this · step_size · mean ‖∂f/∂x‖² of data and samples to the loss. At 0, as in the papers, most runs diverge
    slope_penalty: float = number(1.0, ge=0, le=1e6)
    energy_head: bool = False  # f comes from a linear head of its own, and is not logsumexp(logits)
    augment_density: bool = True  # If false, only the cross-entropy sees images that were flipped, rotated or moved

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
