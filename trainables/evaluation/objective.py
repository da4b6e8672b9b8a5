"""What a search maximises: a weighted sum of validation metrics, or a list of them. Imports neither torch nor NumPy."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trainables.data.positive import needs_positive
from trainables.errors import InputError, suggestion
from trainables.evaluation.metric_names import (
    CALIBRATED,
    GROUP,
    METRICS,
    OPTIONAL,
    ROBUST,
    ROBUST_METRICS,
    SHIFTS,
    direction,
)
from trainables.settings import OOD_SCORES, VARIANCES, Training
from trainables.settings.references import is_reference
from trainables.settings.scoring import FITTED_SCORES

Objective = Mapping[str, float]

MOST_LISTED = 8  # metrics in a list. With more, nearly every trial would be on the front
OF_EACH_CLASS = ("auroc", "ap")
OF_EACH_FINDING = (*OF_EACH_CLASS, "accuracy", "brier", "ece", "mce")


def recorded(metric: str) -> str:
    """The name under which it is recorded: an objective may name the user's own metric as MODULE:NAME."""
    return f"val/{metric.rpartition(':')[2]}" if is_reference(metric) else metric


def with_own_metrics(model: Mapping[str, Any], steering: Iterable[str]) -> Mapping[str, Any]:
    """A model's keys, with those of the user's metrics that steer it among its `metrics`."""
    listed = model.get("metrics") or []
    listed = [listed] if isinstance(listed, str) else listed
    if not isinstance(listed, list | tuple):  # which parsing refuses
        return model
    metrics = [*listed, *(name for name in dict.fromkeys(steering) if is_reference(name) and name not in listed)]
    return {**model, "metrics": metrics} if metrics else model


def natural(*metrics: str) -> dict[str, float]:
    """The objective that makes each of these metrics as good as it can be."""
    return {metric: float(direction(recorded(metric))) for metric in metrics}


def weights_of(written: Mapping[str, float] | str | Sequence[str], key: str) -> dict[str, float]:
    """An objective as it is written at this key. One name, or each of a list, takes its natural direction."""
    if isinstance(written, Mapping):
        return dict(written)
    names = [written] if isinstance(written, str) else written
    if not 1 <= len(names) <= MOST_LISTED:
        raise InputError(f"{key} lists {len(names)} metrics. Give from 1 to {MOST_LISTED}, as in [val/auroc, val/ece].")
    for name, count in Counter(map(recorded, names)).items():
        if count > 1:
            raise InputError(f"{key} names {name} more than once. List each metric once.")
    return natural(*names)


def score(objective: Objective, metrics: Mapping[str, float]) -> float | None:
    """None if a term is missing: a partial sum could not be compared with a whole one."""
    if any(name not in metrics for name in objective):
        return None
    return sum(weight * metrics[name] for name, weight in objective.items())


def validation_metrics(
    classes: Iterable[str],
    ood_sets: Iterable[str],
    variances: Sequence[str] = (),
    scores: Iterable[str] = (*OOD_SCORES, *FITTED_SCORES),
    multilabel: bool = False,
) -> list[str]:
    """Every metric that an objective may name, for a model with these variances and OOD scores."""
    overall = [name for name, metric in METRICS.items() if metric.every_epoch and not name.startswith("ood/")]
    names = [name for name in overall if name not in VARIANCES]
    names += [f"{metric}/{name}" for name in classes for metric in (OF_EACH_FINDING if multilabel else OF_EACH_CLASS)]
    names += [f"{CALIBRATED}/{name}" for name in names]
    names += [f"{ROBUST}/{name}" for name in ROBUST_METRICS]
    names += [f"{ROBUST}/{kind}/{name}" for kind in SHIFTS for name in ROBUST_METRICS]
    names += variances

    of_one_set = [f"{by}/{kind}" for by in (*scores, *variances) for kind in ("auroc", "fpr95")]
    ood = [f"ood/{name}/{metric}" for name in ood_sets for metric in (*of_one_set, *variances)]
    if ood:
        names += ["ood/auroc", *ood]
    return [f"val/{name}" for name in names]


def why_unusable(
    metric: str,
    settings: Training,
    ood_sets: Sequence[str],
    classes: Iterable[str] | None = None,
    multilabel: bool = False,
    positive: str | None = None,
) -> str | None:
    """Why a model with these settings cannot be steered by the metric, as the end of "KEY names METRIC, ".

    `ood_sets` are those that the search sees. Until the data's classes are known, any class or finding may be named.
    """
    split, _, name = metric.partition("/")
    kind, _, of_class = name.removeprefix(f"{CALIBRATED}/").partition("/")
    if classes is None:
        classes, multilabel = [of_class] if of_class and kind in OF_EACH_FINDING else [], True
    classes = list(classes)
    own = [reference.rpartition(":")[2] for reference in settings.scores or () if is_reference(reference)]
    computed = [*filter(settings.wants, (*OOD_SCORES, *FITTED_SCORES)), *own]
    known = validation_metrics(classes, ood_sets, settings.variances, computed, multilabel)
    known += [f"val/{name}" for name in settings.own_metrics]
    known += [f"val/{name}" for key, names in OPTIONAL.items() if settings.at(key) for name in names]

    if metric in known and len(classes) == 2 and not multilabel and not positive and needs_positive(metric, classes):
        return f"which is about the positive class. Say whether that is {' or '.join(classes)}, with data.positive."
    if metric in known:
        return None
    if split in ("test", "external"):
        return "but test data must not steer the search. Use val/…."
    for key, names in OPTIONAL.items():
        if split == "val" and name in names:
            return f"which is measured only for a model with `{key}: true`. Set that, or give it its own objective."
    if kind == "ood" and not ood_sets:
        return "but the search has no OOD set. Add one under `ood`."
    if metric in validation_metrics([], ood_sets, settings.variances):
        return f"but the model does not compute {metric.split('/')[3]}. Add that to the model's `scores`."
    if metric in validation_metrics([], ood_sets, VARIANCES):
        return f"which {settings.method} lacks. Give that model its own `objective` or `require`."
    if metric in validation_metrics(classes, [], multilabel=True):
        return f"which only data with several findings to an image has. Use val/{kind}."
    if kind == GROUP or (kind in METRICS and not METRICS[kind].every_epoch):
        return "which is computed only for a winner, and so cannot steer the search. Use one such as val/auroc."
    if re.search(r",\s*val/", metric):
        return "which is no metric. Write several as a list, as in [val/auroc, val/ece]."
    return f"which is no metric. {suggestion(metric, known)}"
