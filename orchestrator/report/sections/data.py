"""The images and patients of each split, what was left out, and what to beware of."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from orchestrator.inputs.labels import labels_in_words
from orchestrator.report.blocks import Block, Caution, ImageRows, Items, Personal, Table, Text, section
from orchestrator.report.pictures import pictures
from orchestrator.report.results import BASELINES, Results
from orchestrator.report.words import listed
from trainables.data.checks.alarms import LEAD
from trainables.data.checks.separation import MEASURES, SEPARATES

Overview = dict[str, Any]  # as `jemsweep data --json` prints it

MOST_ROWS = 30  # of the table of patients that are not folded


@section("data", "The data")
def data(results: Results) -> Iterator[Block]:
    overview = results.record.overview
    if not overview:
        return
    yield from map(Caution, _easy_ways(overview))
    yield from (_patients(overview), Text(_ood_sizes(overview)), _counts(overview), _traits(overview))
    yield Items(list(labels_in_words(overview)), "Labelled and unlabelled training images")

    warnings, title = [one for one in overview["warnings"] if not one.startswith(LEAD)], "Warnings about the data"
    without_names = [f"{warning.partition(': ')[0].rstrip('.')}." for warning in warnings]  # they follow the colon
    yield Personal(Items(warnings, title), Items(without_names, title))
    yield Items(list(_dropped(overview)), "Images left out")
    yield Personal(_examples(results), Text("Patients’ images and file names are left out of this copy."))


def _easy_ways(overview: Overview) -> Iterator[str]:
    """In short, for the first screen. The data's own warnings say more."""
    for measure, words in MEASURES.items():
        areas = {name: one["separation"].get(measure, 0) for name, one in overview["ood"].items()}
        separated = [f"{name} ({area:.2f})" for name, area in areas.items() if area >= SEPARATES]
        if separated:
            yield f"The {words} alone tells {listed(separated)} from the data."


def _patients(overview: Overview) -> Table:
    names = ["all", *overview["splits"], *(f"{name} (external)" for name in overview["external"])]
    sets = [overview, *overview["splits"].values(), *overview["external"].values()]

    def row(name: str, counts: Iterable[int | None]) -> list[str | None]:
        return [name, *map(_with_share, counts, sets)]

    rows: list[list[Any]] = [[kind, *(one[kind] for one in sets)] for kind in ("images", "patients")]
    prefix = "" if overview["multilabel"] else "class: "
    rows += [row(prefix + name, (one["per_class"][name] for one in sets)) for name in overview["classes"]]
    if overview["multilabel"]:
        rows.append(row("no finding", (one["no_finding"] for one in sets)))
        unknown = {name: [one["unknown"][name] for one in sets] for name in overview["classes"]}
        rows += [row(f"{name}: unknown", counts) for name, counts in unknown.items() if any(counts)]
    ages = [one["age"] and "{median:g} ({q1:g} to {q3:g})".format(**one["age"]) for one in sets]
    if any(ages):
        rows.append(["age: median (quartiles)", *ages])
    for column in dict.fromkeys(column for one in sets for column in one["groups"]):
        sizes = [one["groups"].get(column, {}) for one in sets]
        rows += [row(f"{column}: {value}", (own.get(value) for own in sizes)) for value in dict.fromkeys(chain(*sizes))]
    note = "Counts and shares are of images. An image whose patient is not known counts as a patient."
    return Table("patients", ["count", *names], rows, "The patients of each split", note, unfolded=MOST_ROWS)


def _with_share(count: int | None, of: Overview) -> str | None:
    return f"{count:,} ({count / of['images']:.1%})" if count is not None and of["images"] else None


def _ood_sizes(overview: Overview) -> str:
    sizes = [f"{name} ({one['val']:,} and {one['test']:,})" for name, one in overview["ood"].items()]
    return f"The OOD sets, with their validation and test images: {listed(sizes, 50)}." if sizes else ""


def _counts(overview: Overview) -> Table:
    sets = [overview, *overview["splits"].values()]
    rows = [[name, *(one["per_class"][name] for one in sets)] for name in overview["classes"]]
    rows += [[f"all {kind}", *(one[kind] for one in sets)] for kind in ("images", "patients")]
    for name, one in overview["ood"].items():
        rows.append([f"OOD set {name}", one["val"] + one["test"], None, one["val"], one["test"]])
    note = "An image whose patient is not known counts as a patient."
    return Table("data", ["class", "all", *overview["splits"]], rows, "Images in each split", note, on_page=False)


def _traits(overview: Overview) -> Table:
    rows = [[trait, value, count] for trait, counts in overview["traits"].items() for value, count in counts.items()]
    return Table("traits", ["trait", "value", "images"], rows, "Age, sex and view", on_page=False)


def _dropped(overview: Overview) -> Iterator[str]:
    for reason, count in overview["dropped"].items():
        yield f"Dropped {count:,}: {reason}."
    for name, one in (*overview["ood"].items(), *overview["external"].items()):
        for reason, count in one["dropped"].items():
            yield f"Dropped {count:,} of {name}: {reason}."


def _examples(results: Results) -> ImageRows:
    regression = [entry for entry in results.comparison.on_pixels if entry.name == BASELINES["regression"]]
    if not regression:
        return ImageRows({})
    gallery, record = regression[0].first.galleries["examples"], results.record
    captions = [
        "\n".join(name for name, has in zip(record.classes, row, strict=True) if has == 1) or "no finding"
        for row in record.task.truth(gallery.labels)
    ]
    return ImageRows({"": pictures(gallery, captions)}, "Some training images", "As the models see them.")
