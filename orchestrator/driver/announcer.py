"""Puts what happens to trials into words. The log gets every epoch, and a person only what is news."""

import time
from collections.abc import Collection, Mapping

from orchestrator.driver.log import SweepLog
from orchestrator.records.trial import Trial
from orchestrator.search.ranking import candidates
from search_spaces.schema import ModelSearch
from trainables.evaluation.metric_names import PROGRESS

# A trial shows a sign of life after as long as it has run, within these seconds. So a day's trial takes 50 lines.
MIN_SILENCE = 60.0
MAX_SILENCE = 1800.0


class Announcer:
    """Writes a line when a model begins to train, when a trial is rescued or ends, and now and then in a long one."""

    def __init__(self, log: SweepLog) -> None:
        self.log = log
        self._training: set[str] = set()  # the models of which an epoch has been shown
        self._due: dict[str, float] = {}  # each running trial's next sign of life, in monotonic seconds

    def changed(self, before: Trial, trial: Trial, trials: Collection[Trial], model: ModelSearch) -> None:
        """Tells what is new in a trial's record. `trials` hold its model's best, with this one as it is now."""
        for epoch in trial.epochs[len(before.epochs) :]:
            write = self.log.note if trial.model in self._training else self.log.step
            write(f"{trial.id}: epoch {epoch.number}{_listed(epoch.metrics)}")
            self._training.add(trial.model)
        for restart in trial.restarts[len(before.restarts) :]:
            self.log.say(f"{trial.id}: {restart}")
        if trial.ended and not before.ended:
            self._ended(trial, trials, model)

    def started(self, trial: Trial) -> None:
        self._due[trial.id] = time.monotonic() + MIN_SILENCE

    def still_training(self, trial: Trial, epochs: int) -> None:
        """Call it whenever the trial's worker is heard from, so that the line is proof that the worker lives."""
        now = time.monotonic()
        if now >= self._due[trial.id]:
            self.log.step(f"{trial.id}: training epoch {trial.epoch + 1} of {epochs}{_best_epoch(trial)}")
            self._due[trial.id] = now + min(max(MIN_SILENCE, trial.seconds), MAX_SILENCE)

    def _ended(self, trial: Trial, trials: Collection[Trial], model: ModelSearch) -> None:
        how = f": {trial.reason}" if trial.reason else f" after {trial.epoch} epoch{'' if trial.epoch == 1 else 's'}"
        rivals = candidates(model, (one for one in trials if one.model == trial.model and one.ended))
        lead = f"  (the best {trial.model} so far)" if rivals and rivals[0] is trial else ""
        write = self.log.say if trial.reason else self.log.step  # a live table shows all but the reason
        write(f"{trial.id}: {trial.state}{how}{_best_epoch(trial)}{lead}")


def _best_epoch(trial: Trial) -> str:
    best = trial.best
    if best is None:
        return ""
    stalled = ", stalled" if best.stalled else ""
    unmet = ", short of `require`" if best.unmet else ""
    return f"; best epoch {best.number}{stalled}{unmet}{_listed(best.metrics)}"


def _listed(metrics: Mapping[str, float]) -> str:
    names = [f"val/{name}" for name in PROGRESS]
    return "".join(f"  {name} {metrics[name]:.3f}" for name in names if name in metrics)
