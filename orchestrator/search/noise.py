"""How far a validation metric moves by chance. `status` reads this module, so it imports no NumPy."""

import math
from collections.abc import Collection, Iterable, Mapping
from statistics import fmean, variance

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.ranking import repeats_of
from trainables.data.sample_size import auroc_standard_error
from trainables.evaluation.metric_names import CALIBRATED, ROBUST


def spread_of_repeats(names: Iterable[str], repeated: Iterable[Trial], trials: Collection[Trial]) -> dict[str, float]:
    """Each metric's standard deviation over a trial and its repeats, pooled over those that have finished some."""
    repeats = [trial for trial in trials if trial.repeat and trial.state == "finished"]
    groups = [[one.best.metrics for one in (trial, *repeats_of(trial, repeats)) if one.best] for trial in repeated]
    groups = [group for group in groups if len(group) > 1]
    freedom = [len(group) - 1 for group in groups]
    return {
        name: math.sqrt(fmean([variance(metrics[name] for metrics in group) for group in groups], freedom))
        for name in (names if groups else ())
    }


def standard_error(record: SweepRecord, metrics: Mapping[str, float], name: str) -> float | None:
    """About that which the validation set's size alone gives one of an epoch's metrics. None where no formula does."""
    val = record.overview.get("splits", {}).get("val")
    if not val:
        return None
    value, images = metrics[name], val["images"]
    counts = {label: (count, images - count) for label, count in val["per_class"].items()}
    foreign = {key: (images, record.overview.get("ood", {}).get(key, {}).get("val")) for key in record.sweep.file.ood}
    match name.removeprefix("val/").removeprefix(f"{CALIBRATED}/").removeprefix(f"{ROBUST}/").split("/"):
        case ["auroc"]:
            return auroc_standard_error(value, counts.values(), record.multilabel)
        case ["auroc", label] if label in counts:
            return auroc_standard_error(value, [counts[label]], multilabel=True)
        case ["ood", "auroc"]:
            steering = [foreign[key] for key, source in record.sweep.file.ood.items() if source.use == "search"]
            return auroc_standard_error(value, steering, multilabel=True)
        case ["ood", key, _, "auroc"]:
            return auroc_standard_error(value, [foreign[key]], multilabel=True)
        case ["accuracy"]:
            return math.sqrt(value * (1 - value) / images)
        case ["ece"] if "val/accuracy" in metrics:  # it is a gap between confidence and accuracy, and the latter varies
            return standard_error(record, metrics, "val/accuracy")
    return None
