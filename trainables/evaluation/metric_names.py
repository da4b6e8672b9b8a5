"""The one table of metrics: their names, labels and directions, and which of them are the headline.

A recorded name begins with its split, as `test/auroc` does. The names in the table have none.
Quick commands read this module, so it imports neither torch, NumPy nor pandas.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """How a metric is named, shown and compared."""

    name: str
    label: str
    direction: int  # 1 if higher is better, -1 if lower is
    headline: bool = False  # shown wherever a model is summed up
    progress: bool = False  # shown for each epoch and each trial of a search
    recorded: bool = True  # False if only the report computes it


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auroc", "AUROC", 1, headline=True, progress=True),
        Metric("accuracy", "accuracy", 1, headline=True),
        Metric("loss", "cross-entropy", -1),
        Metric("ece", "ECE", -1, headline=True, progress=True),
        Metric("mce", "MCE", -1),
        Metric("ood/auroc", "OOD AUROC", 1, headline=True, progress=True),
        Metric("epistemic", "epistemic variance", -1),
        Metric("aleatoric", "aleatoric variance", -1),
        Metric("average_precision", "average precision", 1, recorded=False),
        Metric("brier", "Brier score", -1, recorded=False),
        Metric("sensitivity", "sensitivity", 1, recorded=False),
        Metric("specificity", "specificity", 1, recorded=False),
        Metric("ppv", "PPV", 1, recorded=False),
    )
}
HEADLINE = tuple(name for name, metric in METRICS.items() if metric.headline)
PROGRESS = tuple(name for name, metric in METRICS.items() if metric.progress)


def direction(recorded_name: str) -> int:
    """1 if a higher value is better and -1 if a lower one is, for a name such as `val/auroc/CLASS`."""
    name = recorded_name.partition("/")[2]
    kind = name.partition("/")[0]  # not the last part, since a class may be named `loss`
    if kind == "ood":
        return -1 if name.endswith("/fpr95") else 1
    return METRICS[kind].direction if kind in METRICS else 1
