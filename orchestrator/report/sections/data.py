"""The images and patients of each split, and what was left out."""

from collections.abc import Iterator
from typing import Any

from orchestrator.report.blocks import Block, Gallery, Items, Personal, Table, section
from orchestrator.report.pictures import pictures
from orchestrator.report.results import Results

Overview = dict[str, Any]


@section("data", "The data")
def data(results: Results) -> Iterator[Block]:
    overview = results.record.overview
    if not overview:  # format 1 stored none
        return
    yield _counts(overview)
    yield _traits(overview)

    dropped, warnings = list(_dropped(overview)), overview.get("warnings", [])
    without_names = [f"{warning.partition(': ')[0].rstrip('.')}." for warning in warnings]  # they follow the colon
    left_out = "Patients’ images and file names are left out of this copy."
    yield Personal(Items([*dropped, *warnings]), Items([*dropped, *without_names, left_out]))
    yield Personal(_examples(results))


def _counts(overview: Overview) -> Table:
    parts = [overview, *overview["splits"].values()]
    rows = [[name, *(part["per_class"][name] for part in parts)] for name in overview["classes"]]
    rows += [[f"all {kind}", *(part[kind] for part in parts)] for kind in ("images", "patients")]
    for name, part in overview["ood"].items():
        rows.append([f"OOD set {name}", part["val"] + part["test"], None, part["val"], part["test"]])
    note = "An image whose patient is not known counts as a patient."
    return Table("data", ["class", "all", *overview["splits"]], rows, "Images in each split", note)


def _traits(overview: Overview) -> Table:
    traits = overview.get("traits", {})
    rows = [[trait, value, count] for trait, counts in traits.items() for value, count in counts.items()]
    return Table("traits", ["trait", "value", "images"], rows, "Age, sex and view")


def _dropped(overview: Overview) -> Iterator[str]:
    for reason, count in overview.get("dropped", {}).items():
        yield f"Dropped {count:,}: {reason}."
    for name, part in overview["ood"].items():
        for reason, count in part["dropped"].items():
            yield f"Dropped {count:,} of {name}: {reason}."


def _examples(results: Results) -> Gallery:
    if "regression" not in results.baselines:
        return Gallery({})
    gallery, record = results.baselines["regression"].galleries["examples"], results.record
    captions = [
        "\n".join(name for name, has in zip(record.classes, row, strict=True) if has == 1) or "no finding"
        for row in record.task.truth(gallery.labels)
    ]
    return Gallery({"": pictures(gallery, captions)}, "Some training images", "As the models see them.")
