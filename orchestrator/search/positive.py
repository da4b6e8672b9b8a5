"""A trial's epochs under the present positive class, which may differ from the one that they were recorded under."""

from dataclasses import replace

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from trainables.data.positive import about_positive, needs_positive
from trainables.training.progress import Epoch


def with_present_positive(record: SweepRecord, trial: Trial) -> Trial:
    """If a figure about that class steers, the trial keeps its best epoch, so that `rescored` scores it again."""
    if record.multilabel or (len(record.classes) != 2 and not record.changes):
        return trial
    epochs = [_about_positive(record, epoch) for epoch in trial.epochs]
    if epochs != trial.epochs:
        trial = replace(trial, epochs=epochs)
    steers = any(map(needs_positive, record.sweep.models[trial.model].steering))
    return replace(trial, kept=trial.best.checkpoint) if steers and trial.best and trial.kept is None else trial


def _about_positive(record: SweepRecord, epoch: Epoch) -> Epoch:
    """Its average precision tells which class it was recorded under."""
    each = {name: epoch.metrics[name] for one in record.classes if (name := f"val/ap/{one}") in epoch.metrics}
    expected = about_positive(each, record.classes, record.positive).get("val/ap", 0)
    if abs(epoch.metrics.get("val/ap", 0) - expected) < 1e-9:
        return epoch
    return replace(epoch, metrics=about_positive(epoch.metrics, record.classes, record.positive))
