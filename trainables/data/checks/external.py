"""External test sets: labelled images from elsewhere, which must share none with those that were trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainables.data.checks.copies import originals_of
from trainables.data.labels import scorable
from trainables.data.table import ImageTable
from trainables.errors import InputError, some


def checked_external(name: str, external: ImageTable, data: ImageTable, classes: Sequence[str]) -> ImageTable:
    """The set, with what there is to warn of."""
    own_warnings = [f"In the external set {name}, {text[0].lower()}{text[1:]}" for text in external.warnings]
    return replace(external, warnings=(*own_warnings, *_overlap(name, external, data), *_gaps(name, external, classes)))


def _overlap(name: str, external: ImageTable, data: ImageTable) -> Iterator[str]:
    """Refuses images that a model has learnt from or was chosen by, and warns of lesser overlaps."""
    shared = originals_of(external, data)
    pairs = shared["image"] + " = " + shared["original"]
    is_seen = shared["split"] != "test"
    if is_seen.any():
        raise InputError(
            f"tests.{name} shares {is_seen.sum():,} of its {len(external.rows):,} images with the training and "
            f"validation data, so it is not external: {some(list(pairs[is_seen]), 3)}. Take them out, or name "
            f"them in tests.{name}.exclude."
        )
    if len(shared):
        yield f"{len(shared):,} images of the external set {name} are in the test split too: {some(list(pairs), 3)}."

    trained = data.rows["patient"][data.rows["split"] != "test"]
    if patients := sorted(set(external.rows["patient"]) & set(trained) - {""}):
        yield (
            f"{len(patients):,} patients of the external set {name} have the names of patients in the training data. "
            f"If they are the same people, its results will be too good: {some(patients)}."
        )


def _gaps(name: str, external: ImageTable, classes: Sequence[str]) -> Iterator[str]:
    scored = scorable(external.rows, classes)
    if not scored:
        yield (
            f"The images of the external set {name} all have the same label, so it gives a sensitivity or a "
            "specificity, and no AUROC. If it has more classes under other names, match those with `labels`."
        )
    elif lacking := [one for one in classes if one not in scored]:
        yield (
            f"The external set {name} cannot score {some(lacking, 14)}, so its means are over fewer classes than the "
            "test split's. If it has them under other names, match those with `labels`."
        )
