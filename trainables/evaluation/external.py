"""What a labelled set from elsewhere says of a model, even if all its images have one class. Imports no NumPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trainables.evaluation.metric_names import METRICS

if TYPE_CHECKING:
    from trainables.evaluation.bootstrap import Estimate

JUDGED = ("auroc", "sensitivity", "specificity")  # a set of one class has only one of the last two for each class
LARGE_DROP = 0.1
LEAD = "It fails elsewhere."
ADVICE = "Do not use it on such images as it is. Train it with every class from there, or calibrate it and test again."

Intervals = dict[str, tuple[float, float]]


class Bounded(NamedTuple):
    """A figure and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f}" if math.isnan(self.low) else "{:.3f} ({:.3f} to {:.3f})".format(*self)


def intervals_of(estimates: Mapping[str, "Estimate"]) -> Intervals:
    """Those that are defined. A set of one patient has none."""
    intervals = {name: estimate.interval() for name, estimate in estimates.items()}
    return {name: ends for name, ends in intervals.items() if all(map(math.isfinite, ends))}


def judged(estimates: Mapping[str, "Estimate"]) -> dict[str, "Estimate"]:
    """Those that `failures` reads."""
    return {name: one for name, one in estimates.items() if name == "accuracy" or name.split("/")[0] in JUDGED}


def under(prefix: str, metrics: Mapping[str, float], intervals: Intervals) -> dict[str, Bounded]:
    """The recorded figures of one set, such as `test` or `external/clinic`, by the rest of their names."""
    return {
        name.removeprefix(f"{prefix}/"): Bounded(value, *intervals.get(name, (math.nan, math.nan)))
        for name, value in metrics.items()
        if name.startswith(f"{prefix}/")
    }


def failures(
    name: str,
    there: Mapping[str, Bounded],
    here: Mapping[str, Bounded],
    classes: Sequence[str],
    positive: int | None,
    quote: Callable[[str], str] = str,
) -> list[str]:
    """A clause for each figure that falls far from the model's own test images to the set `name`, the worst first.

    A fall counts only if the two intervals lie apart. `quote` is for the classes' names.
    """

    def in_words(one: str) -> str:
        return f"class {one}" if one.isdecimal() else quote(one)

    fallen: dict[str, float] = {}
    for one in classes if positive is None or len(classes) > 2 else [classes[positive]]:
        for metric in JUDGED:
            after, before = there.get(f"{metric}/{one}"), here.get(f"{metric}/{one}")
            if after and before and after.value <= before.value - LARGE_DROP and after.high < min(before[:2]):
                figure = f"its {METRICS[metric].label} for {in_words(one)} is {after} on {name}"
                fallen[f"{figure}, against {before.value:.3f} on its own test images"] = before.value - after.value
    clauses = sorted(fallen, key=fallen.__getitem__, reverse=True)

    # Unless it is given a threshold, `predict` names the likelier of two classes.
    lacks_the_disease = "specificity" in there and "sensitivity" not in there
    if len(classes) == 2 and positive is not None and lacks_the_disease and there["accuracy"].high < 0.5:
        wrong, disease = 1 - there["accuracy"].value, in_words(classes[positive])
        clauses.append(f"it finds {disease} the likelier class for {wrong:.0%} of {name}, where no image has it")
    return clauses
