"""Tells from a run's training signals that it is diverging. Imports no torch.

A healthy JEM's gap grows with the image, so no rule here compares the gap with a number. They use what means the same
at every size:

- `separation`: the share of (data, sample) pairs in which the data has the higher f. About a half or less when well.
- `distance`: how far samples lie from the training images, as a multiple of how far real images do. Near 1 when well.
- `sample_absmax` and `sgld_grad_rms`, which are figures for one pixel.

Every run starts with samples that are noise and a gap that climbs fast. What marks trouble is the direction: in a
healthy start the samples close in on the data, and in a runaway they move away.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Literal

RECENT = 10  # steps
APART = 0.9  # separation at which the model tells samples from data with ease
LOST = 0.97  # mean separation, and
FAR = 1.5  # mean distance, of a sampler that has lost the data
RETREAT = 1.3  # times the closest that the samples have been
THROWN = 4.0  # likewise
OUT_OF_RANGE = 2.0  # images lie in [-1, 1]
STEEP = 0.5  # ∂f/∂x for one pixel; healthy runs stay under a third of this


@dataclass(frozen=True)
class Alarm:
    kind: Literal["runaway", "stalled"]
    seen: str
    step: int
    onset: int  # the last step at which all looked well


@dataclass
class DivergenceMonitor:
    """Give it every step's signals, in order. Its fields are its whole state."""

    patience: int = 200
    warmup: int = 0
    calm_at: int = 0
    first_loss: float | None = None
    closest: float | None = None
    losses: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    separations: list[float] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)

    def see(self, step: int, signals: Mapping[str, float]) -> Alarm | None:
        if broken := [name for name, value in signals.items() if not math.isfinite(value)]:
            return self.runaway(step, f"{broken[0]} is not finite")
        return self._see_sampler(step, signals) if "separation" in signals else self._see_loss(step, signals)

    def runaway(self, step: int, seen: str) -> Alarm:
        return Alarm("runaway", seen, step, self.calm_at)

    def lost(self, steps: int) -> bool:
        """Whether the sampler has been far from the data for the last steps. Never true of a classifier."""
        return bool(self.gaps) and fmean(self.separations[-steps:]) > LOST and fmean(self.distances[-steps:]) > FAR

    def _see_loss(self, step: int, signals: Mapping[str, float]) -> Alarm | None:
        loss = signals["cross_entropy"]
        self.first_loss = self.first_loss or max(loss, math.log(2))
        self.losses = [*self.losses[1 - RECENT :], loss]
        if loss < 2 * self.first_loss:
            self.calm_at = step
        if len(self.losses) == RECENT and median(self.losses) > 20 * self.first_loss:
            return self.runaway(step, f"the loss rose from {self.first_loss:.3g} to {median(self.losses):.3g}")
        return None

    def _see_sampler(self, step: int, signals: Mapping[str, float]) -> Alarm | None:
        gap = signals["logp_data"] - signals["logp_samples"]
        for series, value in (
            (self.gaps, gap),
            (self.separations, signals["separation"]),
            (self.distances, signals["distance"]),
        ):
            series.append(value)
            del series[: -self.patience]
        if len(self.gaps) <= RECENT:
            return None
        distance = fmean(self.distances[-RECENT:])
        self.closest = min(self.closest or distance, distance)
        if fmean(self.separations[-RECENT:]) < 0.75 and signals["distance"] < RETREAT * self.closest:
            self.calm_at = step

        apart = min(self.separations[-3:]) > APART
        retreating = min(self.distances[-2:]) > RETREAT * self.closest
        thrown = signals["sample_absmax"] > OUT_OF_RANGE and signals["distance"] > THROWN * self.closest
        violent = thrown or signals["sgld_grad_rms"] > STEEP  # a milder excursion may heal, or settle into a stall
        if apart and retreating and violent and gap > 2 * (before := max(map(abs, self.gaps[:-RECENT]))):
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
