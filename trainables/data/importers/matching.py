"""Matches the labels of a set from elsewhere to a model's classes, by name or by the user's `labels`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trainables.data.importers import read
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.mends import MENDS
from trainables.data.importers.multilabel import (
    NO_FINDING,
    NONE,
    marks_of,
    narrowed,
    resolved,
    uncertain_of,
    with_marks,
    with_uncertain,
)
from trainables.data.importers.request import Labelling, Mends, Request, spelt_as_in
from trainables.data.labels import ABSENT, PRESENT
from trainables.data.sheets.words import NO_FINDING_WORDS, folded, means_no_finding
from trainables.errors import InputError, some
from trainables.settings.sources import External, Source
from trainables.tasks import UNKNOWN

Matches = Mapping[str, str]  # from the source's names to the model's


def read_for_classes(
    source: Source, classes: Sequence[str], multilabel: bool, groups: Sequence[str], mends: Mends = MENDS
) -> Catalog:
    """A single-label model takes a source's findings where it has them, unless the names to match are such lists."""
    expected = (*classes, *_renames(source))
    has_lists = any(separator in name for name in expected for separator in "|;,")
    for_one_class = Labelling.ONE_CLASS if has_lists else Labelling.AS_GIVEN
    labelling = Labelling.FINDINGS if multilabel else for_one_class
    return read(Request(source, labelling, groups=groups, mends=mends, expected=expected))


def matched(catalog: Catalog, source: Source, classes: Sequence[str], multilabel: bool) -> Catalog:
    """The catalog, labelled with the model's classes. Images that have no such label are counted and left out."""
    renames = {folded(theirs): ours for theirs, ours in _renames(source).items()}
    names = {folded(renames.get(folded(name), name)) for name in catalog.classes}
    if multilabel and names <= {*NO_FINDING_WORDS, "normal", "healthy"} - set(map(folded, classes)):
        return with_marks(catalog, pd.DataFrame(ABSENT, catalog.table.index, list(classes)))  # all are healthy
    matches = _matches(catalog, source, classes, multilabel)
    if multilabel:
        catalog = _as_findings(catalog, source, matches, classes)
    elif catalog.multilabel:
        catalog = _as_one_class(catalog, source, matches)
    else:
        labels = catalog.table["label"].map(matches)
        catalog = catalog.assign(label=labels).without(labels.isna(), "class not the model's")
    catalog.refuse_if_empty(f"{source.paths[0]} has no image of the model's classes ({some(classes)}).")
    return replace(catalog, classes=tuple(classes))


def _renames(source: Source) -> Matches:
    return source.labels if isinstance(source, External) else {}


def _matches(catalog: Catalog, source: Source, classes: Sequence[str], multilabel: bool) -> Matches:
    """Each of the source's classes leads where `labels` says, or else to the model's class of the same name."""
    path, renames = source.paths[0], _renames(source)
    # A source of findings has these classes whether or not it has columns for them.
    implied = (NO_FINDING,) if multilabel else (NO_FINDING, NONE)
    theirs = (*implied, *catalog.classes) if catalog.multilabel else catalog.classes

    def must_exist(name: str) -> bool:
        return not (multilabel and means_no_finding(name))

    spelt_as_in(theirs, filter(must_exist, (*(source.classes or ()), *renames)), f"{path} has no class {{}}")
    problem = f"The `labels` of {path} lead to {{}}, which is no class of the data"
    spelt_as_in(classes, filter(must_exist, renames.values()), problem)

    ours = {folded(name): name for name in classes}
    wishes = [*((name, name) for name in source.classes or theirs), *renames.items()]  # a later one overrules
    leads_to = {folded(their): ours.get(folded(our)) for their, our in wishes}
    spelling = {folded(name): name for name in theirs}
    matches = {name: our for key, name in spelling.items() if (our := leads_to.get(key))}
    if not matches or (catalog.multilabel and set(matches) == {NONE}):
        raise InputError(
            f"{path} has none of the model's classes ({some(classes)}), but {some(catalog.classes, 15)}. "
            "Classes are matched by name, so add `labels: {THEIRS: OURS}`, or in a command --labels THEIRS=OURS."
        )
    return matches


def _as_findings(catalog: Catalog, source: Source, matches: Matches, classes: Sequence[str]) -> Catalog:
    """A finding that the source does not have is unknown in all its images."""
    catalog, marks = _merged(catalog, source, matches)
    uncertain = uncertain_of(catalog, list(marks)).reindex(columns=list(classes), fill_value=False)
    catalog, marks = with_uncertain(catalog, uncertain), marks.reindex(columns=list(classes), fill_value=UNKNOWN)
    return with_marks(catalog, marks).without((marks == UNKNOWN).all(axis=1), "no finding known")


def _as_one_class(catalog: Catalog, source: Source, matches: Matches) -> Catalog:
    """Narrows the source's findings, as for training. Its class `none` takes the images that have no other."""
    rest = matches.get(NONE) if NONE not in catalog.classes else None
    catalog, marks = _merged(catalog, source, {name: to for name, to in matches.items() if name != NONE or not rest})
    if rest:
        is_rest = (marks == ABSENT).all(axis=1)
        marks[rest] = marks.get(rest, pd.Series(ABSENT, marks.index)).mask(is_rest, PRESENT)
    return narrowed(catalog, marks)


def _merged(catalog: Catalog, source: Source, matches: Matches) -> tuple[Catalog, pd.DataFrame]:
    """Marks under the model's names. Where several findings make one of the model's, any of them will do."""
    marks = marks_of(catalog)
    if NO_FINDING not in marks:
        marks[NO_FINDING] = (marks == ABSENT).all(axis=1).astype(np.int8)
    catalog, marks = resolved(catalog, marks[list(matches)], source)
    was_uncertain = uncertain_of(catalog, list(marks))
    merged, uncertain = {}, {}
    for ours in dict.fromkeys(matches.values()):
        theirs = [name for name in matches if matches[name] == ours]
        is_present = marks[theirs] == PRESENT
        merged[ours] = marks[theirs].min(axis=1).mask(is_present.any(axis=1), PRESENT)  # else unknown before absent
        uncertain[ours] = was_uncertain[theirs].any(axis=1) & ~(is_present & ~was_uncertain[theirs]).any(axis=1)
    return with_uncertain(catalog, pd.DataFrame(uncertain, marks.index)), pd.DataFrame(merged, marks.index)
