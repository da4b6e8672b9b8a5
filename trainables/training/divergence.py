"""Tells from a run's training signals that it is diverging. Imports no torch.

A healthy sampler's gap grows with the image, so no rule here compares the gap with a number. They use the other
measurements of `SamplerHealth`, which mean the same at every size.

Every run starts with samples that are noise and a gap that climbs fast. What marks trouble is the direction: in a
healthy start the samples close in on the data, and in a runaway they move away.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Literal

from trainables.methods.health import SamplerHealth

RECENT = 10  # steps
APART = 0.9  # separation at which the model tells samples from data with ease
LOST = 0.97  # the mean separation of a sampler that has lost the data
FAR = 1.5  # the mean distance of such a sampler
RETREAT = 1.3  # samples are moving away at this many times the closest that they have been
THROWN = 4.0  # and have been thrown out at this many times
OUT_OF_RANGE = 2.0  # images lie in [-1, 1]
STEEP = 0.5  # ∂f/∂x for one pixel; healthy runs stay under a third of this

# A user's loop gives only its loss and its gap. A healthy gap stays under 1.5 times the side of the image.
LIMIT_PER_SIDE = 10
LIMIT_PER_FIRST = 100  # times its first value, which tells how a loss is weighted
LARGEST_LIMIT = 1e8


@dataclass(frozen=True)
class Alarm:
    """A divergence: its kind, what was seen, and when."""

    kind: Literal["runaway", "stalled"]
    seen: str
    step: int
    onset: int  # the last step at which all looked well


@dataclass
class DivergenceMonitor:
    """Sees every step's signals in order, and raises the alarm. Its fields are its whole state, and are stored."""

    patience: int = 200
    warmup: int = 0
    calm_at: int = 0
    first_loss: float | None = None
    closest: float | None = None
    losses: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    separations: list[float] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)  # of the size of a loop's loss and gap

    def see(self, step: int, signals: Mapping[str, float], health: SamplerHealth | None = None) -> Alarm | None:
        """A method with a sampler is judged by that sampler's health, and any other by its loss."""
        for name, value in signals.items():
            if not math.isfinite(value):
                return self.runaway(step, f"{name} is not finite")
        return self._see_sampler(step, health) if health else self._see_loss(step, signals["cross_entropy"])

    def see_logged(self, step: int, signals: Mapping[str, float], pixels: int) -> Alarm | None:
        """Judges a user's loop by its `loss` and its `gap`, which may run away in either direction."""
        is_calm = True
        for name, series in ("gap", self.gaps), ("loss", self.losses):
            if name not in signals:
                continue
            value = signals[name]
            if not math.isfinite(value):
                return self.runaway(step, f"{name} is not finite")
            series[:] = [*series[1 - self.patience :], value]
            least = max(LIMIT_PER_SIDE * math.sqrt(pixels), LIMIT_PER_FIRST * max(1, abs(value)))
            limit = self.limits.setdefault(name, min(least, LARGEST_LIMIT))
            if median(map(abs, series[-RECENT:])) > limit or abs(value) > 100 * limit:
                return self.runaway(step, f"the {name} reached {max(series[-RECENT:], key=abs):.3g}")
            if abs(value) > limit / 10:  # which is well only if it has long been so
                is_calm &= abs(value) < min(limit / 2, 1.5 * median(map(abs, series)))
        if is_calm:
            self.calm_at = step
        return None

    def runaway(self, step: int, seen: str) -> Alarm:
        return Alarm("runaway", seen, step, self.calm_at)

    def lost(self, steps: int) -> bool:
        """Whether the sampler has been far from the data for the last steps. Never true of a classifier."""
        separations, distances = self.separations[-steps:], self.distances[-steps:]
        return bool(separations) and fmean(separations) > LOST and fmean(distances) > FAR

    def _see_loss(self, step: int, loss: float) -> Alarm | None:
        self.first_loss = self.first_loss or max(loss, math.log(2))
        self.losses = [*self.losses[1 - RECENT :], loss]
        if loss < 2 * self.first_loss:
            self.calm_at = step
        if len(self.losses) == RECENT and median(self.losses) > 20 * self.first_loss:
            return self.runaway(step, f"the loss rose from {self.first_loss:.3g} to {median(self.losses):.3g}")
        return None

    def _see_sampler(self, step: int, health: SamplerHealth) -> Alarm | None:
        gap = health.gap
        for series, value in (self.gaps, gap), (self.separations, health.separation), (self.distances, health.distance):
            series.append(value)
            del series[: -self.patience]
        if len(self.gaps) <= RECENT:
            return None
        distance = fmean(self.distances[-RECENT:])
        self.closest = min(self.closest or distance, distance)
        if fmean(self.separations[-RECENT:]) < 0.75 and health.distance < RETREAT * self.closest:
            self.calm_at = step

        apart = min(self.separations[-3:]) > APART
        retreating = min(self.distances[-2:]) > RETREAT * self.closest
        thrown = health.largest_pixel > OUT_OF_RANGE and health.distance > THROWN * self.closest
        violent = thrown or health.gradient_rms > STEEP  # a milder excursion may heal, or settle into a stall
        if not (apart and retreating and violent):
            return self._see_stall(step)
        before = max(map(abs, self.gaps[:-RECENT]))
        if gap > 2 * before:
            return self.runaway(step, f"the gap leapt from {before:.3g} to {gap:.3g} as the samples left the data")
        return self._see_stall(step)

    def _see_stall(self, step: int) -> Alarm | None:
        if len(self.gaps) < self.patience or step <= self.warmup + self.patience // 2 or not self.lost(self.patience):
            return None
        quarter = self.patience // 4
        distance = fmean(self.distances[-quarter:])
        if distance < 0.85 * fmean(self.distances[:quarter]):  # slow, but still closing in
            return None
        seen = f"for {self.patience} steps the samples have not reached the data, and lie {distance:.1f} times as far"
        return Alarm("stalled", seen, step, self.calm_at)
