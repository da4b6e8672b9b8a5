"""How many labels and unlabelled images each model has, in numbers and in words."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from search_spaces.problems import uses_unlabelled
from search_spaces.ranges import Space
from search_spaces.schema import SweepConfig
from trainables.settings.sources import UNLABELLED

if TYPE_CHECKING:
    from trainables.data.prepared import Prepared


def label_counts(sweep: SweepConfig, prepared: "Prepared") -> dict[str, Any]:
    """What `data.labelled` and `data.unlabelled` add to the overview of the data, and to an estimate."""
    more, data = prepared.sets.get(UNLABELLED), sweep.file.data
    if not (more or data.labelled or any(model.data.labelled for model in sweep.models.values())):
        return {}

    def counts(fraction: float, labelled: int | None, space: Space | None = None) -> dict[str, int]:
        kept, hidden = prepared.labelled_and_hidden(fraction, labelled)
        is_used = space and uses_unlabelled(space)
        unlabelled = int(hidden.sum()) + (len(more.rows) if more else 0)
        patients = prepared.data.rows["unit"][kept].nunique()
        return {"patients": patients, "images": int(kept.sum()), "unlabelled": unlabelled if is_used else 0}

    models = {name: counts(one.data.fraction, one.data.labelled, one.space) for name, one in sweep.models.items()}
    return {
        "labelled": {"models": models, "baselines": counts(1.0, data.labelled)},
        "unlabelled": more and {"images": len(more.rows), "dropped": more.dropped},
    }


def with_fewer_labels(overview: Mapping[str, Any]) -> dict[str, int]:
    """The labelled patients of each model that has fewer than the baselines, which is no fair contest."""
    if not (labelled := overview.get("labelled")):
        return {}
    patients = {name: counts["patients"] for name, counts in labelled["models"].items()}
    return {name: count for name, count in patients.items() if count < labelled["baselines"]["patients"]}


def labels_in_words(overview: Mapping[str, Any]) -> Iterator[str]:
    """`overview` has the keys of `label_counts`, if there are any."""
    if more := overview.get("unlabelled"):
        dropped = "".join(f" Dropped {count:,}: {reason}." for reason, count in more["dropped"].items())
        yield f"{UNLABELLED} adds {more['images']:,} images.{dropped}"
    if labelled := overview.get("labelled"):
        for name, counts in labelled["models"].items():
            yield f"{name} learns from {training_set(counts)}."
        yield f"The baselines learn from {training_set(labelled['baselines'])}."


def training_set(counts: Mapping[str, int]) -> str:
    labelled = "{images:,} labelled images of {patients:,} patients".format(**counts)
    return f"{labelled}, and {counts['unlabelled']:,} images without labels" if counts["unlabelled"] else labelled
