"""The positive class: the one that a figure such as the sensitivity is about, unless its name says otherwise.

Quick commands read this module, so it imports pandas only when it has to judge a class's name.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from trainables.errors import InputError

ABOUT_ONE_CLASS = ("ap", "sensitivity", "specificity", "ppv", "npv", "slope", "intercept", "oe")


def positive_of(classes: Sequence[str], multilabel: bool, asked: str | None) -> str | None:
    if multilabel and asked:
        raise InputError(
            f"{asked!r} is named as the positive class, but an image may have several findings here, and each has "
            "figures of its own. Remove data.positive or --positive."
        )
    if multilabel or (asked is None and len(classes) != 2):
        return None
    from trainables.data.sheets.words import positive_class

    return positive_class(classes, asked)


def number_of(positive: str | None, classes: Sequence[str]) -> int | None:
    return None if positive is None else classes.index(positive)


def headline_classes(count: int, multilabel: bool, positive: int | None) -> Sequence[int]:
    """Those that a figure with no class in its name is the mean over. Of two classes, a mean would describe neither."""
    if positive is not None:
        return (positive,)
    return () if count == 2 and not multilabel else range(count)


def needs_positive(metric: str, classes: Sequence[str] = ()) -> bool:
    """Whether a recorded name is about the positive class, as `test/ap` is and `test/ap/CLASS` is not."""
    last = metric.rpartition("/")[2]
    return last in ABOUT_ONE_CLASS and not (last in classes and metric.split("/")[-2] in (*ABOUT_ONE_CLASS, "auroc"))


def about_positive(metrics: Mapping[str, float], classes: Sequence[str], positive: str | None) -> dict[str, float]:
    """Recorded metrics under another positive class. One that was not recorded for each class is left out."""
    each: dict[str, list[float]] = {}
    for number in headline_classes(len(classes), False, number_of(positive, classes)):
        for name, value in metrics.items():
            bare = name.removesuffix(f"/{classes[number]}")
            if bare != name and needs_positive(bare):
                each.setdefault(bare, []).append(value)
    others = {name: value for name, value in metrics.items() if not needs_positive(name, classes)}
    return others | {name: fmean(values) for name, values in each.items()}
