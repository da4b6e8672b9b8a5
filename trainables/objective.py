"""What a search maximises: a weighted sum of validation metrics."""

from collections.abc import Iterable, Mapping

Objective = Mapping[str, float]

OOD_SCORES = ("msp", "logpx", "mass", "entropy")
LOWER_IS_BETTER = ("loss", "ece", "mce", "fpr95")


def natural(metric: str) -> dict[str, float]:
    """The objective that makes one metric as good as it can be."""
    parts = metric.split("/")
    kind = parts[-1] if "ood" in parts[1:2] else parts[min(1, len(parts) - 1)]  # a class may be named `loss`
    return {metric: -1.0 if kind in LOWER_IS_BETTER else 1.0}


def score(objective: Objective, metrics: Mapping[str, float]) -> float | None:
    """None if a term is missing: a partial sum could not be compared with a whole one."""
    if any(name not in metrics for name in objective):
        return None
    return sum(weight * metrics[name] for name, weight in objective.items())


def validation_metrics(classes: Iterable[str], ood_sets: Iterable[str]) -> list[str]:
    """Every metric that an objective may name."""
    ood = [f"ood/{name}/{by}/{kind}" for name in ood_sets for by in OOD_SCORES for kind in ("auroc", "fpr95")]
    names = ["auroc", "accuracy", "loss", "ece", "mce", *(f"auroc/{name}" for name in classes)]
    return [f"val/{name}" for name in (*names, *(["ood/auroc"] if ood else []), *ood)]
