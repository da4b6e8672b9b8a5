"""Overrules a search's choice of its winner, as `finish --winner` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, check_known
from orchestrator.search import ranking
from orchestrator.sweep.create import with_change
from trainables.errors import InputError

AUTO = "auto"  # in place of a trial: every model's winner is the search's own again


def with_winners(record: SweepRecord, trials: Mapping[str, Trial], names: Sequence[str]) -> SweepRecord:
    """The record in which these trials are their models' winners."""
    if not names:
        return record
    wanted = [_eligible(trials, name) for name in dict.fromkeys(names) if name != AUTO]
    if len({trial.model for trial in wanted}) < len(wanted):
        raise InputError("--winner names two trials of one model. Each model has one winner.")
    chosen = ({} if AUTO in names else record.chosen) | {trial.model: trial.id for trial in wanted}
    decided = record.winners.keys() if AUTO in names else {trial.model for trial in wanted}
    others = {model: name for model, name in record.winners.items() if model not in decided}
    new = replace(record, chosen=chosen, winners=others)
    now = {model: trial.id for model, trial in ranking.winners(new, trials.values()).items()}
    keys = {
        f"winner.{model}": (record.winners.get(model), now.get(model))
        for model in record.sweep.models
        if chosen.get(model) != record.chosen.get(model)
        or (model in decided and now.get(model) != record.winners.get(model))
    }
    return with_change(new, record, keys, record.origin.user if record.origin else None)


def _eligible(trials: Mapping[str, Trial], name: str) -> Trial:
    check_known(name, trials)
    trial = trials[name]
    if not trial.searched:
        raise InputError(
            f"--winner: {name} is a {trial.kind}, and only a searched trial can win. `pull --trial` takes it."
        )
    if not trial.best:
        raise InputError(f"--winner: {name} has no epoch that the objective can score. Choose another trial.")
    return trial
