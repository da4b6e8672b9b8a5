"""The settings of the guard, which rescues a diverging trial."""

from dataclasses import dataclass

from trainables.settings.base import Settings, number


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
