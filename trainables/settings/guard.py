"""The settings of the guard, which rescues a diverging trial."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trainables.settings.base import Settings, mapping, number


@dataclass(frozen=True, kw_only=True)
class Remedy(Settings):
    """What to change after a divergence. A change that the method has no setting for is skipped."""

    slope_penalty: float = number(0.0, ge=0, le=1e6)  # Raises `slope_penalty` to this
    # Where it does, lowers `generative_weight` to this. At full weight, the penalty would flatten the probabilities too
    generative_weight: float | None = number(None, ge=0, le=1e6)
    lr_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `lr`
    steps_factor: float = number(1.0, gt=0, le=4)  # Multiplies `sgld.steps`
    step_size_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `sgld.step_size`
    noise_factor: float = number(1.0, ge=1e-6, le=1000)  # Multiplies `sgld.noise`
    clip: float | None = number(None, ge=1e-9, le=1e6)  # Sets `sgld.clip`
    fresh_chains: bool = False  # Starts the replay buffer anew
    # Multiplies each option that it names. An integer is rounded up, unless it is `lr` or would fall below 1
    scale: dict[str, float] = mapping()

    def __post_init__(self) -> None:
        for name, factor in self.scale.items():
            if factor < 0:
                raise ValueError(f"scale multiplies {name} by {factor}, and a factor cannot be negative")

    def scaled(self, settings: Settings) -> dict[str, Any]:
        """The values that `scale` asks for, by dotted key."""
        keys = {name: key for name in self.scale if (key := option_key(settings, name))}
        return {key: _multiplied(settings.at(key), self.scale[name], name) for name, key in keys.items()}


def option_key(settings: Settings, name: str) -> str | None:
    """The dotted key of the user's option of that name, if that is a number. A sampler's own outranks the model's."""
    for key in (f"sgld.options.{name}", f"options.{name}"):
        with suppress(AttributeError, KeyError):
            if type(settings.at(key)) in (int, float):
                return key
    return None


def _multiplied(value: float, factor: float, name: str) -> float:
    product = value * factor
    is_count = isinstance(value, int) and name != "lr" and (product >= 1 or not product)
    return math.ceil(round(product, 6)) if is_count else product


# The first remedy is for the papers' recipes. It is passed over where the slope penalty is on, as it is by default.
LADDER = (Remedy(slope_penalty=1.0, generative_weight=0.1), *[Remedy(lr_factor=0.5, steps_factor=1.5)] * 3)


@dataclass(frozen=True, kw_only=True)
class Guard(Settings):
    """Whether a diverging run is rolled back, and the remedies that are then tried in turn."""

    enabled: bool = True  # Whether a diverging trial is rolled back
    ladder: tuple[Remedy, ...] = LADDER  # Remedies, of which each restart applies the next that changes something
    patience: int = number(200, ge=20, le=10_000)  # Steps for which samples may stay far from the data before a stall
