"""From a layout on disk to a catalog of its images.

A layout is a module with `fits(request)`, which says whether a source has that layout, and `read(request)`, which
gives its `Catalog`. To add one, write that module and list it in `LAYOUTS`. The first that fits reads the source.
What holds for several layouts, or goes beyond what one says, is a step in `MENDS`.
"""

from collections.abc import Sequence
from dataclasses import replace

from trainables.data.importers import arrays, chestxray14, chexpert, finding_sheet, folders, label_sheet, mimic
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.chest_releases import sheets_in
from trainables.data.importers.image_names import with_patients
from trainables.data.importers.mends import MENDS
from trainables.data.importers.multilabel import check_uncertain, having, marks_of, resolved, with_marks
from trainables.data.importers.request import Labelling, Mends, Request, spelt_as_in
from trainables.data.sheets.reader import is_sheet
from trainables.data.sheets.words import in_order, means_no_finding
from trainables.errors import InputError
from trainables.settings.sources import Source

LAYOUTS = (arrays, chexpert, chestxray14, mimic, finding_sheet, label_sheet, folders)


def read_catalog(
    source: Source,
    labelled: bool,
    held_out: Sequence[str] = (),
    multilabel: bool | None = False,
    groups: Sequence[str] = (),
    mends: Mends = MENDS,
) -> Catalog:
    """The images of the source's classes and of `held_out`. Unless `labelled`, it need not have labels at all.

    An array with several findings to an image is always read as multi-label. Where `multilabel` is None, so are the
    public releases of chest X-rays.
    """
    labelling = Labelling.FINDINGS if multilabel else Labelling.ONE_CLASS
    labelling = labelling if labelled or source.classes else Labelling.NONE
    request = Request(source, labelling, held_out, groups, mends, task_is_open=multilabel is None)
    catalog = _read_layout(request)
    if request.labelled and len(catalog.table) and (multilabel or catalog.multilabel):
        catalog = _with_chosen_findings(catalog, request)
        if not labelled:
            catalog = catalog.without(~having(catalog, catalog.classes), "class not asked for")
    elif request.labelled:
        catalog = _with_chosen_classes(catalog, request)
    return _finished(catalog, request)


def read(request: Request) -> Catalog:
    """With every finding that the source has, and with its uncertain labels still uncertain."""
    catalog = _read_layout(request)
    return _finished(catalog if catalog.multilabel else _with_chosen_classes(catalog, request), request)


def _read_layout(request: Request) -> Catalog:
    if gone := request.source.missing():
        raise InputError(f"{gone} does not exist.")
    if folders.fits(request):  # the folder of a public data set stands for its sheets
        request.paths = sheets_in(request.paths[0]) or request.paths
    for mend_request in request.mends.of_request:
        mend_request(request)
    layout = next((layout for layout in LAYOUTS if layout.fits(request)), None)
    if not layout:
        path = next((path for path in request.paths if not is_sheet(path)), request.paths[0])
        raise InputError(f"{path} is of no known format. Give a folder, or a .npz, .npy, .csv, .tsv or .xlsx file.")
    catalog: Catalog = layout.read(request)
    for mend in request.mends.of_catalog:
        catalog = mend(catalog, request) if len(catalog.table) else catalog
    return catalog


def _with_chosen_classes(catalog: Catalog, request: Request) -> Catalog:
    """Keeps the classes that the user asked for, in the user's order and spelling."""
    source, labels = request.source, catalog.table["label"]
    spelling = spelt_as_in(labels.unique(), request.named_classes, f"{source.paths[0]} has no image of the class {{}}")
    if source.classes is None:
        present = set(labels.unique())
        in_use = [name for name in catalog.classes or in_order(labels) if name in present]
        spelling = {name: spelling.get(name, name) for name in in_use}
    catalog = catalog.without(~labels.isin(spelling), "class not asked for")
    return replace(catalog.assign(label=catalog.table["label"].map(spelling)), classes=tuple(spelling.values()))


def _with_chosen_findings(catalog: Catalog, request: Request) -> Catalog:
    """Keeps the findings that the user asked for, in the user's order and spelling, and applies `uncertain`."""
    source, marks = request.source, marks_of(catalog)
    check_uncertain(source, list(marks))
    for name in filter(means_no_finding, request.held_out):
        raise InputError(
            f"{name!r} cannot be held out of multi-label data, where it is the absence of the findings. "
            "For one class to an image, set data.multilabel=false."
        )
    for name in filter(means_no_finding, source.classes or ()):
        request.warn(f"{name!r} is left out of `classes`, since it is the absence of the other findings.")

    names = [name for name in (*(source.classes or marks), *request.held_out) if not means_no_finding(name)]
    if not names:
        raise InputError(f"{source.paths[0]} leaves no finding to train on. Name at least one in `classes`.")
    spelling = spelt_as_in(marks, names, f"{source.paths[0]} has no finding {{}}")
    return with_marks(*resolved(catalog, marks[list(spelling)].rename(columns=spelling), source))


def _finished(catalog: Catalog, request: Request) -> Catalog:
    catalog.refuse_if_empty(f"{request.source.paths[0]} has no images to use.")
    catalog = replace(catalog.warn(*request.warnings), headers=request.sheets[0].headers if request.sheets else ())
    return with_patients(catalog, request.source.patient_pattern)
