"""The images and patients of each split, what was left out, and what to beware of."""

from collections.abc import Iterator
from typing import Any

from orchestrator.report.blocks import Block, Caution, ImageRows, Items, Personal, Table, Text, section
from orchestrator.report.pictures import pictures
from orchestrator.report.results import BASELINES, Results
from orchestrator.report.words import listed
from trainables.data.checks.shortcuts import MEASURES, SEPARATES

Overview = dict[str, Any]  # as `jemsweep data --json` prints it

MOST_ROWS = 30  # of the table of patients that are not folded


@section("data", "The data")
def data(results: Results) -> Iterator[Block]:
    overview = results.record.overview
    if not overview:
        return
    yield from map(Caution, _easy_ways(overview))
    yield from (_patients(overview), Text(_ood_sizes(overview)), _counts(overview), _traits(overview))

    warnings, title = overview["warnings"], "Warnings about the data"
    without_names = [f"{warning.partition(': ')[0].rstrip('.')}." for warning in warnings]  # they follow the colon
    yield Personal(Items(warnings, title), Items(without_names, title))
    yield Items(list(_dropped(overview)), "Images left out")
    yield Personal(_examples(results), Text("Patients’ images and file names are left out of this copy."))


def _easy_ways(overview: Overview) -> Iterator[str]:
    """In short, for the first screen. The data's own warnings say more."""
    for measure, words in MEASURES.items():
        areas = {name: part["separation"].get(measure, 0) for name, part in overview["ood"].items()}
        separated = [f"{name} ({area:.2f})" for name, area in areas.items() if area >= SEPARATES]
        if separated:
            yield f"The {words} alone tells {listed(separated)} from the data."
    columns = list(dict.fromkeys(shortcut["column"] for shortcut in overview["shortcuts"]))
    if columns:
        yield f"The label can be guessed from {listed(columns)} alone, which a model may have learnt instead."


def _patients(overview: Overview) -> Table:
    parts = {"all": overview, **overview["splits"]}
    parts |= {f"{name} (external)": part for name, part in overview["external"].items()}

    def row(name: str, *keys: str) -> list[str | None]:
        return [name, *(_share(part, keys) for part in parts.values())]

    rows: list[list[Any]] = [[kind, *(part[kind] for part in parts.values())] for kind in ("images", "patients")]
    rows += [
        row(name if overview["multilabel"] else f"class: {name}", "per_class", name) for name in overview["classes"]
    ]
    if overview["multilabel"]:
        rows.append(row("no finding", "no_finding"))
        unknown = [name for name in overview["classes"] if any(part["unknown"][name] for part in parts.values())]
        rows += [row(f"{name}: unknown", "unknown", name) for name in unknown]
    if any(part["age"] for part in parts.values()):
        ages = [part["age"] and "{median:g} ({q1:g} to {q3:g})".format(**part["age"]) for part in parts.values()]
        rows.append(["age: median (quartiles)", *ages])
    for column in dict.fromkeys(column for part in parts.values() for column in part["groups"]):
        values = dict.fromkeys(value for part in parts.values() for value in part["groups"].get(column, ()))
        rows += [row(f"{column}: {value}", "groups", column, value) for value in values]
    note = "Counts and shares are of images. An image whose patient is not known counts as a patient."
    return Table("patients", ["count", *parts], rows, "The patients of each split", note, unfolded=MOST_ROWS)


def _share(part: Overview, keys: tuple[str, ...]) -> str | None:
    """The count under these keys, with its share of the part's images."""
    count: Any = part
    for key in keys:
        count = count.get(key)
        if count is None:
            return None
    return f"{count:,} ({count / part['images']:.1%})" if part["images"] else None


def _ood_sizes(overview: Overview) -> str:
    sizes = [f"{name} ({part['val']:,} and {part['test']:,})" for name, part in overview["ood"].items()]
    return f"The OOD sets, with their validation and test images: {listed(sizes, 50)}." if sizes else ""


def _counts(overview: Overview) -> Table:
    parts = [overview, *overview["splits"].values()]
    rows = [[name, *(part["per_class"][name] for part in parts)] for name in overview["classes"]]
    rows += [[f"all {kind}", *(part[kind] for part in parts)] for kind in ("images", "patients")]
    for name, part in overview["ood"].items():
        rows.append([f"OOD set {name}", part["val"] + part["test"], None, part["val"], part["test"]])
    note = "An image whose patient is not known counts as a patient."
    return Table("data", ["class", "all", *overview["splits"]], rows, "Images in each split", note, on_page=False)


def _traits(overview: Overview) -> Table:
    rows = [[trait, value, count] for trait, counts in overview["traits"].items() for value, count in counts.items()]
    return Table("traits", ["trait", "value", "images"], rows, "Age, sex and view", on_page=False)


def _dropped(overview: Overview) -> Iterator[str]:
    for reason, count in overview["dropped"].items():
        yield f"Dropped {count:,}: {reason}."
    for name, part in (*overview["ood"].items(), *overview["external"].items()):
        for reason, count in part["dropped"].items():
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
