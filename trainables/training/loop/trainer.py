"""Drives a user's whole loop, which can be stored and taken up again only between its epochs."""

import gc
import logging
import math
import traceback
from functools import partial

import torch
from torch import Tensor

from trainables.errors import InputError, JemsweepError, some
from trainables.evaluation.measures import Subject
from trainables.evaluation.validation import MEASURED_IMAGES
from trainables.methods.base import State
from trainables.methods.loop import LoopMethod, loop_of
from trainables.methods.randomness import seed_everything
from trainables.seeds import derive
from trainables.settings import Loop
from trainables.training import recovery
from trainables.training.base import STRETCH, BaseTrainer
from trainables.training.divergence import Alarm
from trainables.training.loop.call import WEIGHTS, LayerModes, LoopCall, Row
from trainables.training.loop.trial import LoopTrial
from trainables.training.progress import Epoch, Restart

log = logging.getLogger(__name__)


class LoopTrainer(BaseTrainer):
    """Calls the loop, and calls it again after each rollback."""

    def _begin(self, state: State | None) -> None:
        settings, data = self.settings, self.data
        assert isinstance(settings, Loop)
        seed_everything(self.device, derive(self.seed, "weights"))
        self.net = LoopMethod.network(settings, data.train.shape, data.task).place(self.device)
        self._shapes = {name: tensor.shape for name, tensor in self._weights().items()}
        stored = state if state and self.progress.step else {}
        self.call = LoopCall(settings, self.net.body, self.device, self.seed, stored, len(self._standing))
        self.call.prepare(partial(loop_of(settings), self.net.body, LoopTrial(self.call, data)))
        self._has_run = False

    def _go_back(self, state: State | None, restart: Restart) -> None:
        self.call.turns.abandon()
        del self.net, self.call
        gc.collect()  # frees the device's memory for its successor
        self._begin(state)

    def close(self) -> None:
        """A loop that has had all its epochs runs to its end. Any other is broken off."""
        call = self.call
        call.finished = self._has_run and self.progress.outcome == "finished"
        try:
            while call.finished and not call.turns.ended:
                call.turns.resume()
        except Exception:  # the user's code may raise anything, and all its training is stored
            log.warning("The loop failed after its last epoch.\n%s", traceback.format_exc().strip())
        finally:
            call.turns.abandon()

    def rehearse(self) -> int:
        """Runs the loop through one epoch, which is neither watched nor validated. Returns the steps that it logs."""
        self._has_run = True
        while not (self.call.between_epochs or self.call.turns.ended):
            self.call.turns.resume()
        return len(_read(self.call.rows))

    def subject(self) -> Subject:
        return Subject(self.proposed, self.net, self.data.val.images, data=self.data, most=MEASURED_IMAGES)

    def state(self) -> State:
        if not self._has_run:
            return self.call.stored or self._weights()
        weights = self._weights()
        if self.progress.outcome == "diverged":  # it is never trained on
            return weights
        return weights | self.call.packed(weights)

    @property
    def _can_save(self) -> bool:
        return not self._has_run or self.call.between_epochs or bool(self.progress.outcome)

    @property
    def _pace(self) -> recovery.Pace:
        """A loop may log as seldom as once in an epoch, so no distance is longer than one."""
        steps = self._standing[0].step if self._standing else recovery.PACE.spacing
        return recovery.Pace(*(min(steps, usual) for usual in recovery.PACE))

    @property
    def _standing(self) -> list[Epoch]:
        return [epoch for epoch in self.progress.epochs if not epoch.undone]

    def _train(self) -> Epoch | Alarm | None:
        call, self._has_run = self.call, True
        try:
            call.turns.resume()
        except Exception as error:
            alarm = None if isinstance(error, JemsweepError) else self._cause_of_failure()
            if not alarm:
                raise
            return alarm
        if call.between_epochs or call.turns.ended:
            return self._watch(len(call.rows)) or self._after_epoch()
        whole = len(call.rows) - 1  # the last step may have more to log
        return self._watch(whole) if call.began and whole >= STRETCH else None

    def _cause_of_failure(self) -> Alarm | None:
        """Many scripts raise once their numbers are no longer finite, which may be before the guard has looked."""
        alarm = self._watch(len(self.call.rows))
        if not alarm and self.proposed.guard.enabled and not all(one.isfinite().all() for one in self.net.parameters()):
            self.progress.work += 1
            return self.progress.watch.runaway(self.progress.step, "the weights are not finite")
        return alarm

    def _watch(self, steps: int) -> Alarm | None:
        """Shows the guard that many of the logged steps."""
        progress, rows = self.progress, _read(self.call.rows[:steps])
        del self.call.rows[:steps]
        began, pixels = self._epoch_began, math.prod(self.data.train.shape)
        for row in rows:
            progress.step, progress.work = progress.step + 1, progress.work + 1
            alarm = progress.watch.see_logged(progress.step, row, pixels)
            if alarm and self.proposed.guard.enabled:
                return alarm
            finite = {name: value for name, value in row.items() if math.isfinite(value)}
            progress.add_signals(finite, progress.step - 1 - began)
        return None

    @property
    def _epoch_began(self) -> int:
        return next((epoch.step for epoch in reversed(self._standing)), 0)

    def _after_epoch(self) -> Epoch | Alarm | None:
        """A loop that returns has finished, and the epoch that it was in counts unless it took no step there."""
        progress, standing, returned = self.progress, self._standing, self.call.turns.ended
        if progress.step == self._epoch_began:
            if returned and standing and any(name.startswith("train/") for name in standing[-1].metrics):
                progress.work, progress.outcome = progress.work + 1, "finished"
                return None
            self.call.rows.append({})  # an epoch that logs nothing is one step
            self._watch(1)
        self._check_layers()
        means, modes = progress.mean_signals(progress.step - self._epoch_began), LayerModes(self.net.body)
        before = modes.state_dict()
        self.net.place(self.device)  # Lightning leaves it on the host
        ending = self._end_epoch(len(standing) + 1, {f"train/{name}": mean for name, mean in means.items()})
        modes.load_state_dict(before)
        if returned and isinstance(ending, Epoch):
            progress.outcome = "finished"
        return ending

    def _weights(self) -> State:
        return {f"model.{name}": tensor for name, tensor in self.net.state_dict().items()}

    def _check_layers(self) -> None:
        now = {name: tensor.shape for name, tensor in self._weights().items()}
        changed = sorted({name.removeprefix(WEIGHTS) for name, _ in now.items() ^ self._shapes.items()})
        if changed:
            raise InputError(
                f"The loop has changed the model's layers ({some(changed, 3)}), so its weights could not be loaded "
                f"again. Make that change in {self.proposed.network.name}."
            )


def _read(rows: list[Row]) -> list[dict[str, float]]:
    """With one wait for the device."""
    there = [value for row in rows for value in row.values() if isinstance(value, Tensor)]
    read = iter(torch.stack(there).tolist() if there else ())
    return [{name: next(read) if isinstance(one, Tensor) else one for name, one in row.items()} for row in rows]
