"""Labels and folders that would pass for classes, but are none."""

from trainables.data.importers import folders
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.image_names import with_patients
from trainables.data.importers.mends.patients import subfolders_of
from trainables.data.importers.request import Request
from trainables.data.sheets.words import folded, is_healthy, is_missing, one_spelling, split_named
from trainables.errors import InputError, some

UNLABELLED = ("", "-1", "unlabelled", "unlabeled")


def without_unlabelled(catalog: Catalog, request: Request) -> Catalog:
    """−1 is no class, unless `classes` lists it or a sheet has only 1 beside it."""
    if not request.labelled or catalog.multilabel:
        return catalog
    labels, is_array = catalog.table["label"], isinstance(catalog.pictures, Arrays)
    classes = set(labels.unique())
    missing = {name for name in classes if _means_no_label(name) and not request.expects(name)}
    if missing and classes == {"-1", "1"}:
        if not is_array:
            return catalog
        raise InputError(
            f"{request.source.paths[0]} has only the labels 1 and -1, and -1 means unlabelled. "
            "If it is a class here, set `classes: [-1, 1]`."
        )
    return catalog.without(labels.isin(missing), "unlabelled")


def _means_no_label(name: str) -> bool:
    """A folder `missing` is more likely a class, as of teeth, than a word for no label."""
    return folded(name) in UNLABELLED or (is_missing(name) and folded(name) != "missing")


def with_one_spelling(catalog: Catalog, request: Request) -> Catalog:
    """`Normal` beside `normal` is one class, as in a sheet. The letters `A` and `a` are two."""
    if not request.labelled or catalog.multilabel or catalog.classes:
        return catalog
    labels = catalog.table["label"].str.replace("\N{NO-BREAK SPACE}", " ")
    return catalog.assign(label=one_spelling(labels, lambda name: folded(name) if name[1:] else name))


def with_clear_level_of_classes(catalog: Catalog, request: Request) -> Catalog:
    """Where all the top folders hold the same few folders, either level may be the classes."""
    if not request.labelled or not folders.fits(request) or request.source.classes:
        return catalog
    table, below = catalog.table, subfolders_of(catalog.table)
    if below.empty or below[0].isna().any():
        return catalog
    tops, inner = sorted(table["label"].unique()), sorted(below[0].unique())
    are_the_same = len(tops) > 1 and len(inner) > 1 and (below[0].groupby(table["label"]).nunique() == len(inner)).all()
    are_known = any(is_healthy(name, tops) or request.expects(name) for name in tops)
    if not are_the_same or are_known or all(map(split_named, inner)) or _are_patients(catalog, request):
        return catalog
    raise InputError(
        f"In {request.paths[0]}, the folders {some(tops)} each hold {some(inner)}, so either could be the classes. "
        "If the first are, list them in `classes`. If not, list the images and their labels in a sheet."
    )


def _are_patients(catalog: Catalog, request: Request) -> bool:
    return bool(request.source.patient_pattern) or (with_patients(catalog, None).table["patient"] != "").any()
