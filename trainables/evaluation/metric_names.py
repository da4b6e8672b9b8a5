"""The one table of metrics: their names, labels and directions, and which of them are the headline.

A recorded name begins with its split, as `test/auroc` does. The names in the table have none.
Quick commands read this module, so it imports neither torch, NumPy nor pandas.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

OOD_AUROC = "ood/auroc"  # the mean over all OOD sets
UNSTEERED_AUROC = "ood/unsteered_auroc"  # the mean over those that did not steer the search; only in the test split

# What may stand between a split and a metric.
CALIBRATED = "calibrated"  # SPLIT/calibrated/…: after the model's calibration
ROBUST = "robust"  # val/robust/KIND/…: on a shifted copy of the images. With no kind, the mean over the copies
GROUP = "group"  # SPLIT/group/COLUMN/VALUE/…: on a subgroup
EXTERNAL = "external"  # external/NAME/… stands in place of a split
ADVERSARIAL = "adversarial"  # SPLIT/adversarial/…: under attack
SHIFTED = "shifted"  # SPLIT/shifted/KIND/STRENGTH/…: on a shifted copy. With no kind, the mean over the kinds
SAMPLES = "samples"  # SPLIT/samples/…: of the images that the model draws

SHIFTS = ("darker", "blurred", "noisy", "zoomed")  # the kinds of shifted copy
ROBUST_METRICS = ("auroc", "ap", "accuracy", "loss", "brier", "ece")
STRENGTHS = (1, 2, 3)  # of a shift


@dataclass(frozen=True)
class Metric:
    """How a metric is named, shown and compared."""

    name: str
    label: str
    direction: int  # 1 if higher is better, -1 if lower is, and 0 if neither
    headline: bool = False  # shown wherever a model is summed up
    progress: bool = False  # shown for each epoch and each trial of a search
    every_epoch: bool = True  # False if it is computed only for a winner, and so cannot steer a search
    span: tuple[float, float] = (0.0, 1.0)  # the values that it can take


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auroc", "AUROC", 1, headline=True, progress=True),
        Metric("ap", "average precision", 1),
        Metric("accuracy", "accuracy", 1, headline=True),
        Metric("loss", "cross-entropy", -1, span=(0, math.inf)),
        Metric("brier", "Brier score", -1),
        Metric("ece", "ECE", -1, headline=True, progress=True),
        Metric("mce", "MCE", -1),
        Metric(UNSTEERED_AUROC, "OOD AUROC, sets that did not steer", 1, headline=True),
        Metric(OOD_AUROC, "OOD AUROC", 1, headline=True, progress=True),
        Metric("epistemic", "epistemic variance", -1),
        Metric("aleatoric", "aleatoric variance", -1),
        Metric("sensitivity", "sensitivity", 1, every_epoch=False),
        Metric("specificity", "specificity", 1, every_epoch=False),
        Metric("ppv", "PPV", 1, every_epoch=False),
        Metric("npv", "NPV", 1, every_epoch=False),
        Metric("slope", "calibration slope", 0, every_epoch=False, span=(-math.inf, math.inf)),
        Metric("intercept", "calibration intercept", 0, every_epoch=False, span=(-math.inf, math.inf)),
        Metric("oe", "observed over expected", 0, every_epoch=False, span=(0, math.inf)),
        Metric("images", "images", 0, every_epoch=False, span=(0, math.inf)),
        Metric("patients", "patients", 0, every_epoch=False, span=(0, math.inf)),
        Metric("positives", "images with it", 0, every_epoch=False, span=(0, math.inf)),
    )
}
HEADLINE = tuple(name for name, metric in METRICS.items() if metric.headline)
PROGRESS = tuple(name for name, metric in METRICS.items() if metric.progress)
RESERVED = {*METRICS, "ood", CALIBRATED, ROBUST, GROUP, ADVERSARIAL, SHIFTED, SAMPLES}  # no name for a user's metric

# The optional measures' metrics that can steer a search, by the key of a model that asks for them.
OPTIONAL = {
    "robustness": [
        f"{ADVERSARIAL}/accuracy",
        f"{ADVERSARIAL}/masked",
        *(
            f"{SHIFTED}/{kind}{strength}/{name}"
            for kind in ("", *(f"{kind}/" for kind in SHIFTS))
            for strength in STRENGTHS
            for name in ("auroc", "ece")
        ),
    ],
    "samples": [f"{SAMPLES}/kid", f"{SAMPLES}/copies"],
}


def metric_of(name: str) -> Metric:
    """The table's entry for a name with no split, such as `calibrated/ece/3`."""
    return METRICS[name.removeprefix(f"{CALIBRATED}/").partition("/")[0]]


def direction(recorded_name: str) -> int:
    """1 if a higher value is better and -1 if a lower one is, for a name such as `val/auroc/CLASS`."""
    words = recorded_name.split("/")[2 if recorded_name.startswith(f"{EXTERNAL}/") else 1 :]
    if words[:1] == ["ood"]:
        return -1 if words[-1] == "fpr95" else 1
    if words[:1] == [SAMPLES] or words == [ADVERSARIAL, "masked"]:
        return -1
    if words[:1] == [GROUP]:
        words = words[3:]
    kind = next((word for word in words if word in METRICS), "auroc")  # the first, since a class may be named `loss`
    return METRICS[kind].direction or 1


def headline(split: str, metrics: Collection[str]) -> dict[str, str]:
    """The recorded names of the headline metrics that are among `metrics`, in the order to show, with their labels."""
    labels = {f"{split}/{name}": METRICS[name].label for name in HEADLINE if f"{split}/{name}" in metrics}
    if f"{split}/{UNSTEERED_AUROC}" in labels and f"{split}/{OOD_AUROC}" in labels:
        labels[f"{split}/{OOD_AUROC}"] += ", all sets"
    return labels
