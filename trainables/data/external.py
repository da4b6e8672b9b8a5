"""External test sets: labelled images from elsewhere, which must share none with those that were trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainables.data.checks.copies import copies
from trainables.data.decoded_set import DecodedSet
from trainables.data.importers.matching import matched, read_for_classes
from trainables.data.importers.multilabel import check_uncertain
from trainables.data.labels import scorable
from trainables.data.reading import decoded, identified, with_own_range
from trainables.errors import InputError, some
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import External


def external_set(
    name: str,
    source: External,
    data: DecodedSet,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    groups: Sequence[str],
) -> tuple[DecodedSet, list[str]]:
    """The set, with the data's classes and at its size, and what to warn of."""
    try:
        catalog = read_for_classes(source, classes, data.multilabel, groups)
        check_uncertain(source, catalog.classes)
        if source.split:
            in_split = catalog.table["split"] == source.split
            if not in_split.any():
                raise InputError(f"{source.paths[0]} has no {source.split} split. Remove `split` to use all of it.")
            catalog = catalog.without(~in_split, "in another split")
        catalog = identified(matched(catalog, source, classes, data.multilabel), groups=groups)
    except InputError as error:
        raise InputError(f"tests.{name}: {error}") from None

    catalog = replace(catalog, table=catalog.table.assign(split="test"))
    part = decoded(catalog, source, with_own_range(preprocessing, catalog, source), f"tests.{name}")
    if not scorable(part.table, classes):
        raise InputError(
            f"tests.{name}: the images of {source.paths[0]} that match the data's classes ({some(classes)}) all have "
            "the same label, and an AUROC needs two. Match more of its classes with `labels: {THEIRS: OURS}`."
        )
    own_warnings = [f"In the external set {name}, {text[0].lower()}{text[1:]}" for text in catalog.warnings]
    return part, [*own_warnings, *_overlap(name, part, data), *_gaps(name, part, classes)]


def _overlap(name: str, part: DecodedSet, data: DecodedSet) -> Iterator[str]:
    """Refuses images that a model has learnt from or was chosen by, and warns of lesser overlaps."""
    shared = copies(part, data)
    pairs = shared["image"] + " = " + shared["original"]
    is_seen = shared["split"] != "test"
    if is_seen.any():
        raise InputError(
            f"tests.{name} shares {is_seen.sum():,} of its {len(part.table):,} images with the training and validation "
            f"data, so it is not external: {some(list(pairs[is_seen]), 3)}. Take them out, or name them in "
            f"tests.{name}.exclude."
        )
    if len(shared):
        yield f"{len(shared):,} images of the external set {name} are in the test split too: {some(list(pairs), 3)}."

    trained = data.table["patient"][data.table["split"] != "test"]
    if patients := sorted(set(part.table["patient"]) & set(trained) - {""}):
        yield (
            f"{len(patients):,} patients of the external set {name} have the names of patients in the training data. "
            f"If they are the same people, its results will be too good: {some(patients)}."
        )


def _gaps(name: str, part: DecodedSet, classes: Sequence[str]) -> Iterator[str]:
    scored = scorable(part.table, classes)
    if lacking := [one for one in classes if one not in scored]:
        yield (
            f"The external set {name} cannot score {some(lacking, 14)}, so its means are over fewer classes than the "
            "test split's. If it has them under other names, match those with `labels`."
        )
