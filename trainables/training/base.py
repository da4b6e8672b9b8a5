"""What is the same whoever takes the steps: validation, checkpoints, the guard, rollbacks and the ladder.

Of several workers, the first validates, reads the clock and keeps the checkpoints. The others take what it finds, so
that all decide alike.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import torch

from trainables.data.dataset import TrainingData
from trainables.errors import InputError
from trainables.evaluation.measures import Subject
from trainables.evaluation.objective import Objective, score
from trainables.evaluation.review import Review
from trainables.evaluation.validation import validated
from trainables.methods.base import State
from trainables.methods.building import with_architecture
from trainables.methods.registry import method_of, with_jem_keys
from trainables.methods.team import Team
from trainables.settings import Training
from trainables.training import recovery
from trainables.training.allocator import keep_freed_memory
from trainables.training.checkpointer import Checkpointer, TemporaryCheckpointer
from trainables.training.distributed import collected, dealt
from trainables.training.divergence import RECENT, Alarm, DivergenceMonitor
from trainables.training.fast_path import FastPath
from trainables.training.progress import Epoch, Progress, Restart, best_epoch, changes_of
from trainables.training.requirements import Requirements, unmet

STRETCH = 10  # steps between two looks at the signals, each of which waits for the device
SAVING_SHARE = 0.05  # of the time, at most, for checkpoints by the clock

Validation = tuple[dict[str, float], Review | None]  # an epoch's metrics, and its rule of review


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class BaseTrainer(ABC):
    """Drives anything that trains for epochs and keeps state, and rolls it back with a remedy when it diverges."""

    def __init__(
        self,
        settings: Training,
        data: TrainingData,
        *,
        seed: int = 0,
        objective: Objective | None = None,
        require: Requirements | None = None,
        device: torch.device | None = None,
        checkpointer: Checkpointer | None = None,
        checkpoint: tuple[State, Progress] | None = None,
        save_every: float = 600.0,
        first_weights: State | None = None,
        keep_features: bool = True,
        sample_backbone: Path | None = None,
        team: Team | None = None,
    ) -> None:
        """`first_weights` are those that `init` names, or the pretrained ones, if the settings ask for any.

        In a `team`, only the first worker needs a checkpointer and the checkpoint.
        """
        if settings.starts_trained and not first_weights:
            raise ValueError("These settings need first_weights, from `pretrained_weights` or `init_weights`.")
        keep_freed_memory()
        self.team = team or Team()
        self.first_weights = first_weights or {}
        self.proposed = with_architecture(with_jem_keys(settings), self.first_weights)
        self.data = data
        self.seed = seed
        self.objective = objective or {"val/auroc": 1.0}
        self.require = require or {}
        self.keep_features = keep_features
        self.sample_backbone = sample_backbone
        self.device = device or default_device()
        self.checkpointer = checkpointer or TemporaryCheckpointer()
        self.save_every = save_every
        self.fast_path = FastPath()
        self._check_workers()
        state, self.progress = self._shared(checkpoint)
        self._begin(state)
        self.saved = self.progress.work
        self.save_due = time.monotonic() + save_every

    @abstractmethod
    def subject(self) -> Subject:
        """The model as it stands, with the validation images."""

    @abstractmethod
    def state(self) -> State:
        """All the tensors of a checkpoint."""

    @abstractmethod
    def _begin(self, state: State | None) -> None:
        """Makes ready to train from this checkpoint, or else from the start."""

    @abstractmethod
    def _go_back(self, state: State | None, restart: Restart) -> None:
        """Likewise, under the settings that a restart has changed."""

    @abstractmethod
    def _train(self) -> Epoch | Alarm | None:
        """A few steps. If they end an epoch, what `_end_epoch` returns."""

    def close(self) -> None:  # noqa: B027 (most trainers hold nothing that runs by itself)
        """Call it once no more steps are wanted."""

    @property
    def settings(self) -> Training:
        """As they stand after the restarts so far."""
        return self.proposed.changed(changes_of(self.progress.restarts))

    @property
    def best(self) -> Epoch | None:
        return best_epoch(self.progress.epochs)

    def run(self, interrupted: Callable[[], bool] = lambda: False) -> Iterator[Epoch | Restart]:
        """Trains until there is an outcome, or until `interrupted`."""
        with closing(self):
            while self.goes_on(interrupted):
                event = self.advance()
                if event:
                    yield event
            self.save()

    def goes_on(self, interrupted: Callable[[], bool]) -> bool:
        return not self.progress.outcome and not self.team.agreed(interrupted())

    def advance(self) -> Epoch | Restart | None:
        """A few steps, and whatever falls due after them. What it returns is already in a checkpoint."""
        progress, started = self.progress, time.monotonic()
        ending = self._train()
        event = self._rescue(ending) if isinstance(ending, Alarm) else ending
        healthy = self.proposed.guard.enabled and not isinstance(ending, Alarm) and not progress.outcome
        anchored = healthy and self._can_save and recovery.wants_anchor(progress, self._pace)
        if anchored:
            recovery.add_anchor(progress)
        progress.seconds += time.monotonic() - started
        if ending or anchored or self.team.agreed(time.monotonic() >= self.save_due):
            self.save()
        return event

    def save(self) -> None:
        if self.progress.work != self.saved and self._can_save:
            started = time.monotonic()
            state = collected(self.team, self.state())
            if self.team.first:
                self.checkpointer.save(state, self.progress)
            self.saved = self.progress.work
            now = time.monotonic()
            self.save_due = now + max(self.save_every, (now - started) / SAVING_SHARE)

    @property
    def _can_save(self) -> bool:
        """Whether training could go on from here."""
        return True

    @property
    def _pace(self) -> recovery.Pace:
        return recovery.PACE

    def _end_epoch(self, number: int, curves: dict[str, float]) -> Epoch | Alarm:
        """Validates. `curves` are the epoch's mean signals, under the names that users see."""
        progress, settings = self.progress, self.proposed
        metrics, review = self.team.agreed(self._validate() if self.team.first else ({}, None), Validation)
        if "val/loss" not in metrics and settings.guard.enabled:
            return progress.watch.runaway(progress.step, "the predictions are not finite")
        metrics |= {name: value for name, value in curves.items() if math.isfinite(value)}
        epoch = Epoch(
            number=number,
            step=progress.step,
            checkpoint=progress.work,
            time=time.time(),
            metrics=metrics,
            score=score(self.objective, metrics),
            stalled=progress.watch.lost(RECENT),
            unmet=unmet(self.require, metrics),
        )
        progress.epochs.append(epoch)
        progress.sums, progress.missed = {}, {}
        progress.review = review or progress.review
        if epoch.number >= settings.epochs or self._has_stopped_improving(epoch):
            progress.outcome = "finished"
        return epoch

    def _validate(self) -> Validation:
        evaluation = validated(self.subject(), [*self.objective, *self.require], self.keep_features)
        if "val/loss" not in evaluation.metrics:
            return evaluation.metrics, None
        own_score = method_of(self.proposed).own_score
        return evaluation.metrics, Review.fit(evaluation.predictions.familiar.scores, own_score)

    def _has_stopped_improving(self, epoch: Epoch) -> bool:
        patience, best = self.proposed.patience, self.best
        return bool(patience and best and epoch.number - best.number >= patience)

    def _rescue(self, alarm: Alarm) -> Restart | None:
        """Goes back to before the trouble and applies the next remedy, or ends the run if none is left."""
        progress, pace = self.progress, self._pace
        stored = (self.checkpointer.load(anchor.checkpoint) for anchor in recovery.targets(progress, alarm, pace))
        state, then = self._shared(next(filter(None, stored), None) if self.team.first else None)
        restart = recovery.next_restart(self.settings, progress, alarm, then.step)
        if restart is None:
            recovery.give_up(progress, alarm, pace)
            return None
        progress.restarts.append(restart)
        progress.undo_after(then.step)
        progress.step, progress.watch, progress.sums, progress.missed = then.step, then.watch, then.sums, then.missed
        self._go_back(state, restart)
        return restart

    def _shared(self, checkpoint: tuple[State, Progress] | None) -> tuple[State | None, Progress]:
        """This worker's part of the first worker's checkpoint, or the start if that has none."""
        start = Progress(watch=DivergenceMonitor(self.proposed.guard.patience, self.proposed.warmup))
        state, progress = checkpoint or (None, start)
        return dealt(self.team, state), self.team.agreed(progress)

    def _check_workers(self) -> None:
        try:
            self.proposed.check_workers(self.team.size)
        except ValueError as error:
            raise InputError(f"{error}.") from None
