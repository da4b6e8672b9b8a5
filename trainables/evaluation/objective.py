"""What a search maximises: a weighted sum of validation metrics."""

from collections.abc import Iterable, Mapping, Sequence

from trainables.settings import OOD_SCORES, VARIANCES

Objective = Mapping[str, float]

LOWER_IS_BETTER = ("loss", "ece", "mce", *VARIANCES)  # on familiar images. On foreign ones, only fpr95


def natural(metric: str) -> dict[str, float]:
    """The objective that makes one metric as good as it can be."""
    parts = metric.split("/")
    kind = parts[min(1, len(parts) - 1)]  # not the last part: a class may be named `loss`
    lower = parts[-1] == "fpr95" if kind == "ood" else kind in LOWER_IS_BETTER
    return {metric: -1.0 if lower else 1.0}


def score(objective: Objective, metrics: Mapping[str, float]) -> float | None:
    """None if a term is missing: a partial sum could not be compared with a whole one."""
    if any(name not in metrics for name in objective):
        return None
    return sum(weight * metrics[name] for name, weight in objective.items())


def validation_metrics(classes: Iterable[str], ood_sets: Iterable[str], variances: Sequence[str] = ()) -> list[str]:
    """Every metric that an objective may name."""
    of_a_set = [*(f"{by}/{kind}" for by in (*OOD_SCORES, *variances) for kind in ("auroc", "fpr95")), *variances]
    ood = [f"ood/{name}/{metric}" for name in ood_sets for metric in of_a_set]
    names = ["auroc", "accuracy", "loss", "ece", "mce", *variances, *(f"auroc/{name}" for name in classes)]
    return [f"val/{name}" for name in (*names, *(["ood/auroc"] if ood else []), *ood)]
