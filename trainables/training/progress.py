"""How far one training run has come: all of a checkpoint that is not a tensor. Imports no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from trainables.errors import InputError, some
from trainables.evaluation.review import Review
from trainables.training.divergence import DivergenceMonitor

MAX_SIGNALS = 200  # in an epoch


@dataclass
class Epoch:
    """The metrics at the end of one epoch."""

    number: int  # from 1; an epoch that is done again after a rollback has the same number
    step: int
    checkpoint: int  # `Progress.work` when it ended
    time: float  # seconds since 1970
    metrics: dict[str, float]
    score: float | None  # the objective
    stalled: bool = False
    undone: bool = False
    unmet: float = 0.0  # how far its metrics lie outside the bounds of `search.require`

    @property
    def standing(self) -> tuple[int, float]:
        """Sorts from worst to best. However well it scores, a JEM whose sampler is lost is no density."""
        rank = (not self.stalled) - 2 * (self.unmet > 0)  # one that misses a requirement comes after all others
        return rank, float("-inf") if self.score is None else self.score


@dataclass
class Restart:
    """A rollback after a divergence, and the settings that its remedy changed."""

    kind: Literal["runaway", "stalled"]
    seen: str
    step: int
    back_to: int  # a step
    rung: int  # the remedy's position in the ladder, from 0
    changes: dict[str, tuple[Any, Any]]  # dotted key: before, after
    fresh_chains: bool
    work: int = 0  # `Progress.work` at the alarm
    gaps: list[float] = field(default_factory=list)  # of the last steps before it

    def __str__(self) -> str:
        changes = [f"{key} {short(old)} → {short(new)}" for key, (old, new) in self.changes.items()]
        if self.fresh_chains:
            changes.append("fresh chains")
        changed = ", ".join(changes)
        back_to = f"step {self.back_to}" if self.back_to else "the start"
        return f"{self.kind} at step {self.step} ({self.seen}); back to {back_to} with {changed}"


@dataclass(frozen=True)
class Anchor:
    """A checkpoint taken while all looked well, to which the run may go back."""

    step: int
    checkpoint: int


@dataclass
class Progress:
    """A run's place, its history and its outcome."""

    step: int = 0  # the place in the run, which a rollback sets back
    work: int = 0  # every step ever taken. It never repeats, so it names checkpoints
    epochs: list[Epoch] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)
    anchors: list[Anchor] = field(default_factory=list)
    watch: DivergenceMonitor = field(default_factory=DivergenceMonitor)
    sums: dict[str, float] = field(default_factory=dict)  # of each signal, over this epoch so far
    missed: dict[str, int] = field(default_factory=dict)  # the steps of those that did not give it
    outcome: Literal["finished", "diverged"] | None = None
    reason: str | None = None  # why it diverged
    seconds: float = 0.0  # spent training and validating
    review: Review | None = None  # fixed at the last epoch, so the best epoch's checkpoint holds its own

    def needed(self) -> set[int]:
        """The checkpoints to keep: the last, each anchor, and the best epoch as seen from each of them."""
        points = [*self.anchors, Anchor(self.step, self.work)]
        bests = (best_epoch(epoch for epoch in self.epochs if epoch.step <= point.step) for point in points)
        return {point.checkpoint for point in points} | {best.checkpoint for best in bests if best}

    def add_signals(self, row: Mapping[str, float], earlier: int) -> None:
        """Those of one step, which follows `earlier` ones in its epoch."""
        for name in self.sums.keys() ^ row.keys():
            self.missed[name] = earlier if name in row else self.missed.get(name, 0) + 1
        for name, value in row.items():
            self.sums[name] = self.sums.get(name, 0.0) + value
        if len(self.sums) > MAX_SIGNALS:
            names = some(list(reversed(self.sums)), 3)
            raise InputError(f"An epoch may have {MAX_SIGNALS} curves, and this has {names}. Give them fixed names.")

    def mean_signals(self, steps: int) -> dict[str, float]:
        """Each over those of the epoch's steps that gave it."""
        return {name: total / (steps - self.missed.get(name, 0)) for name, total in self.sums.items()}

    def undo_after(self, step: int) -> None:
        self.anchors = [anchor for anchor in self.anchors if anchor.step <= step]
        for epoch in self.epochs:
            epoch.undone |= epoch.step > step


def best_epoch(epochs: Iterable[Epoch]) -> Epoch | None:
    """The earliest of the best. Undone epochs never count: a diverged model still scores well on OOD sets."""
    counted = (epoch for epoch in epochs if not epoch.undone and epoch.score is not None)
    return max(counted, key=lambda epoch: epoch.standing, default=None)


def changes_of(restarts: Iterable[Restart]) -> dict[str, Any]:
    """What the restarts have changed, by dotted key, as it stands now."""
    return {key: new for restart in restarts for key, (_, new) in restart.changes.items()}


def short(value: Any) -> str:
    """A setting's value, as a person would read it."""
    if value is None:
        return "off"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
