"""What a search maximises: a weighted sum of validation metrics."""

from collections.abc import Iterable, Mapping, Sequence

from trainables.evaluation.metric_names import METRICS, direction
from trainables.settings import OOD_SCORES, VARIANCES

Objective = Mapping[str, float]


def natural(metric: str) -> dict[str, float]:
    """The objective that makes one metric as good as it can be."""
    return {metric: float(direction(metric))}


def score(objective: Objective, metrics: Mapping[str, float]) -> float | None:
    """None if a term is missing: a partial sum could not be compared with a whole one."""
    if any(name not in metrics for name in objective):
        return None
    return sum(weight * metrics[name] for name, weight in objective.items())


def validation_metrics(classes: Iterable[str], ood_sets: Iterable[str], variances: Sequence[str] = ()) -> list[str]:
    """Every metric that an objective may name."""
    names = [name for name, metric in METRICS.items() if metric.recorded and not name.startswith("ood/")]
    names = [name for name in names if name in variances or name not in VARIANCES]
    names += [f"auroc/{name}" for name in classes]

    of_one_set = [f"{by}/{kind}" for by in (*OOD_SCORES, *variances) for kind in ("auroc", "fpr95")]
    ood = [f"ood/{name}/{metric}" for name in ood_sets for metric in (*of_one_set, *variances)]
    if ood:
        names += ["ood/auroc", *ood]
    return [f"val/{name}" for name in names]
