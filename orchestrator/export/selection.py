"""Which trials `pull` hands over. Where the one that was asked for cannot be had, it refuses."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.evaluation.metric_names import direction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """What a user asks `pull` for."""

    model: str | None = None  # each model, if neither this nor a trial is given
    trial: str | None = None
    by: str | None = None  # a validation metric, in place of the objective
    ensemble: bool = False

    def __post_init__(self) -> None:
        if self.model and self.trial:
            raise InputError("Give --model or --trial, not both.")
        if self.by and self.trial:
            raise InputError("--by chooses a trial, and --trial names one. Give only one of them.")
        if self.by and self.by.startswith(("test/", "external/", "hidden/")):
            raise InputError(f"--by takes a validation metric. Choosing by {self.by} would make that figure too good.")

    def among(self, records: Records, record: SweepRecord) -> list[list[Trial]]:
        """For each model to pull, its one trial, or the members of its ensemble."""
        trials, damaged = records.scan_trials()
        if self.trial in damaged:
            raise JemsweepError(damaged[self.trial])
        if self.trial and self.trial not in trials:
            raise InputError(f"The sweep has no trial {self.trial!r}. {suggestion(self.trial, trials)}")
        if self.trial:
            chosen = [trials[self.trial]]
        else:
            chosen = self._best(record, trials.values(), records.lost_winners(record))
            for message in damaged.values():
                log.warning("A trial is left out of the choice: %s", message)
        if not chosen or not all(trial.best for trial in chosen):
            asked = self.trial or self.model or "The sweep"
            raise JemsweepError(f"{asked} has no usable epoch, so there is nothing to pull.")
        return [_members(record, trial, trials.values()) if self.ensemble else [trial] for trial in chosen]

    def _best(self, record: SweepRecord, trials: Collection[Trial], lost_winners: dict[str, str]) -> list[Trial]:
        models = list(record.document["models"])
        if self.model and self.model not in models:
            raise InputError(f"The sweep has no model {self.model!r}. {suggestion(self.model, models)}")

        winners, chosen = ranking.winners(record, trials, provisional=record.state != "finished"), []
        for model in [self.model] if self.model else models:
            if model in lost_winners:
                raise JemsweepError(lost_winners[model])
            own = ranking.ranked(trial for trial in trials if trial.model == model)
            if own and self.by:
                chosen.append(_best_by(self.by, own))
            elif model in winners:
                chosen.append(winners[model])
            elif own:
                problem = f"No trial of {model} meets search.require. To pull one anyway, name it: --trial {own[0].id}."
                if self.model or not winners:
                    raise JemsweepError(problem)
                log.warning(problem)
        return chosen


def _best_by(metric: str, ranked: list[Trial]) -> Trial:
    """Each trial is judged at the epoch whose weights it has kept. Ties go to the better objective."""
    name = metric if metric.startswith("val/") else f"val/{metric}"
    epochs = [(trial, trial.best) for trial in ranked if trial.best]
    standings = {
        trial.id: (not best.unmet, not best.stalled, direction(name) * best.metrics[name])
        for trial, best in epochs
        if name in best.metrics
    }
    if not standings:
        known = [known for known in epochs[0][1].metrics if known.startswith("val/")]
        raise InputError(f"The trials of {ranked[0].model} have no metric {name}. {suggestion(name, known)}")
    return max((trial for trial in ranked if trial.id in standings), key=lambda trial: standings[trial.id])


def _members(record: SweepRecord, trial: Trial, trials: Collection[Trial]) -> list[Trial]:
    """Its folds if it has any, and otherwise itself and its repeats."""
    if not trial.searched:
        raise InputError(f"{trial.id} is itself a {trial.kind}. For --ensemble, name the trial that it is one of.")
    folds, repeats = ranking.folds_of(trial, trials), ranking.repeats_of(trial, trials)
    members = folds or [trial, *repeats]
    usable = [member for member in members if member.ended and member.best and member.state != "failed"]
    if len(usable) < 2:
        raise InputError(
            f"{trial.id} has too few folds or repeats that have ended to make an ensemble. "
            f"`jemsweep run {record.sweep.name} search.folds=5` trains folds of each winner."
        )
    planned = len(record.folds) if folds else 1 + record.sweep.models[trial.model].repeats
    if len(usable) < planned:
        log.warning("The ensemble has only %d of its %d members: the others gave no model.", len(usable), planned)
    return usable
