"""How a sweep differs from the one that was started, and which of the differences a started sweep can take."""

import re
from typing import Any

from search_spaces.documents import flattened, same
from search_spaces.schema import ModelSearch, SweepConfig

Differences = dict[str, tuple[Any, Any]]  # dotted key: before, after. None stands for one that is not set

PRESENT = "present"  # stands for the whole of a model, an OOD set or an external test set
CODE = "code."  # before the name of a module of the user's, whose values are its hashes
NAMED = ("models", "ood", "tests")  # the sections whose entries the user names

# These have no bearing on any result. Paths are among them because fingerprints say whether the data is the same.
INCIDENTAL = re.compile(
    r"search\.max_concurrent|(resources|tracking|timeouts|tags)\..*|code|description"
    r"|models\.[^.]+\.resources\..*|(data|data\.unlabelled|(ood|tests)\.[^.]+)\.(path|images)"
)
BUDGET = re.compile(r"search\.(trials|repeats|max_time)|models\.[^.]+\.(trials|repeats)")
CHANGEABLE = re.compile(
    r"search\..*|models\.[^.]+\.(?!method$|data\.|(robustness|samples)\b).*|data\.(groups|positive)"
)


def differences(started: SweepConfig, wanted: SweepConfig) -> Differences:
    """Those that bear on the results."""
    old, new = _values(started, wanted), _values(wanted, started)
    keys = [key for key in old | new if not same(old.get(key), new.get(key)) and not INCIDENTAL.fullmatch(key)]
    return {key: (old.get(key), new.get(key)) for key in keys}


def _values(sweep: SweepConfig, other: SweepConfig) -> dict[str, Any]:
    """By dotted key. A model or a set that the other sweep lacks counts as one value."""
    document = sweep.document
    for section in NAMED:
        document[section] |= dict.fromkeys(document[section].keys() - getattr(other.file, section).keys(), PRESENT)
    if sweep.file.data.unlabelled and not other.file.data.unlabelled:
        document["data"]["unlabelled"] = PRESENT
    unsaid: list[str] = []  # a recipe that comes or goes shows in the list of them, and `usual` changes no trial
    for name in sweep.models.keys() & other.models.keys():
        space, others = sweep.models[name].space, other.models[name].space
        unsaid += [f"models.{name}.recipes.{recipe}." for recipe in space.recipes.keys() - others.recipes.keys()]
        unsaid += [f"models.{name}.{key}.usual." for key in space.ranges]
    return {key: value for key, value in flattened(document) if not f"{key}.".startswith(tuple(unsaid))}


def conflicts(started: SweepConfig, wanted: SweepConfig) -> list[str]:
    """A line for each difference under which the ended trials would no longer be true."""
    lines = []
    is_cross_validated = started.file.search.folds or started.file.search.fold_by
    for key, (before, after) in differences(started, wanted).items():
        section, _, name = key.partition(".")
        if _is_entry(key):
            if after is None:
                lines.append(f"{key}: was there, and is now left out")
            elif section == "ood" and wanted.file.ood[name].use == "search":
                lines.append(f"{key}: is new, and would steer the search; it can be added with `use: test`")
        elif key == "data.positive" and any(map(is_steered_by_robust_ap, wanted.models.values())):
            lines.append(f"{key}: cannot change while a val/robust/…ap steers, which is recorded for that class alone")
        elif not CHANGEABLE.fullmatch(key) or (is_cross_validated and key in ("search.folds", "search.fold_by")):
            lines.append(f"{key}: was {shown(before)}, is now {shown(after)}")
    return lines


def is_steered_by_robust_ap(model: ModelSearch) -> bool:
    return any(re.fullmatch("val/robust/(.+/)?ap", metric) for metric in model.steering)


def only_extends(started: SweepConfig, wanted: SweepConfig) -> bool:
    """Whether it is the same search, with at most another budget, more models and more sets to test on."""
    keys = differences(started, wanted)
    return not conflicts(started, wanted) and all(_is_entry(key) or BUDGET.fullmatch(key) for key in keys)


def spelt(changed: Differences) -> list[str]:
    """Each difference in a few words."""
    return [f"{key} {_how(key, *values)}" for key, values in changed.items()]


def _how(key: str, before: Any, after: Any) -> str:
    if key.startswith(CODE):
        return f"edited ({before[:8]} → {after[:8]})" if before else "added"
    return "added" if _is_entry(key) else f"{shown(before)} → {shown(after)}"


def shown(value: Any) -> str:
    return "not set" if value is None else str(value)


def _is_entry(key: str) -> bool:
    return key.partition(".")[0] in NAMED and key.count(".") == 1
