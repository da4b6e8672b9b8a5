"""Images with several findings: in the public releases, and in cells that join their names in an unusual way."""

import re
from collections.abc import Collection

import pandas as pd

from trainables.data.importers import chestxray14, chexpert, mimic
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.importers.multilabel import NONE
from trainables.data.importers.request import Labelling, Request
from trainables.data.sheets.lists import SEPARATORS, lists_among, names_in, plain_parts, with_lists, words_of
from trainables.data.sheets.marks import look_joined
from trainables.data.sheets.reader import refuse
from trainables.data.sheets.words import folded, is_missing, means_no_finding

KNOWN_FINDINGS = (*CHEXPERT.findings, *chestxray14.FINDINGS)


def keep_every_finding_of_a_release(request: Request) -> None:
    """`classes` asks for one class to an image if it has `none`, or `No Finding` beside a single finding."""
    classes = request.source.classes or ()
    asks_for_one = NONE in map(folded, classes) or (len(classes) == 2 and any(map(means_no_finding, classes)))
    if request.task_is_open and not asks_for_one and any(one.fits(request) for one in (chexpert, chestxray14, mimic)):
        request.labelling = Labelling.FINDINGS


def with_joined_findings_parted(cells: pd.Series, request: Request) -> pd.Series:
    """With `|` between the findings of each cell. Unless the task is known, such a cell is refused."""
    if request.labelling is Labelling.NONE or (request.labelling is Labelling.ONE_CLASS and not request.task_is_open):
        return cells
    parted = _parted(cells, request)
    if request.task_is_open and look_joined(parted):
        refuse(
            parted.str.contains(r"[|;,\[]") & ~cells.isin(list(filter(request.names, cells.unique()))),
            cells,
            "the label {} seems to join several findings. If it does, set data.multilabel=true. "
            "If each such label is a class of its own, set data.multilabel=false",
        )
    return cells if request.labelling is Labelling.ONE_CLASS else parted


def _parted(cells: pd.Series, request: Request) -> pd.Series:
    """A cell with a comma or a bracket is left to the usual rules for lists."""
    plain = [cell for cell in cells.unique() if cell and not is_missing(cell) and not re.search(r"[,\[]", cell)]
    plain = [cell for cell in plain if not request.expects(cell)]
    known = {folded(name) for name in (*KNOWN_FINDINGS, *request.named_classes, *request.expected)}
    if separator := request.source.separator:
        separator = " " if separator == "space" else separator
        known |= {folded(word) for cell in plain for word in cell.split(separator)}
        return with_lists(cells, {cell: names_in(cell, separator, known) for cell in plain})

    parts = {cell: plain_parts(cell) for cell in plain}
    for separator in SEPARATORS:
        lists = lists_among(sorted({name for names in parts.values() for name in names}), separator, known)
        has_lists = any(len(names) > 1 for names in parts.values()) or look_joined(cells)
        if request.labelling is Labelling.FINDINGS and not has_lists:
            key = "space" if separator == " " else repr(separator)
            refuse(
                cells.isin(_unclear(lists, separator, known, request)),
                cells,
                f"the label {{}} could be one finding, or several that a {key} joins. If it is several, set "
                f"`separator: {key}`, and list in `classes` any name that has one itself. If not, set `separator: '|'`",
            )
        parts = {cell: [part for name in names for part in lists[name]] for cell, names in parts.items()}
    return with_lists(cells, parts)


def _unclear(lists: dict[str, list[str]], separator: str, known: Collection[str], request: Request) -> list[str]:
    """The names that were left whole, though their words combine as freely as findings do."""
    whole = [name for name, parts in lists.items() if len(parts) == 1 and folded(name) not in known]
    phrases = {name: words for name in whole if len(words := words_of(name.casefold(), separator)) > 1}
    listed = {part.casefold() for parts in lists.values() for part in parts} | {*known}
    vocabulary = {word for words in phrases.values() for word in words}
    # The last word of a name, such as `effusion` or `opacity`, is seldom followed by another in a second name.
    suspects = {words[-1] for words in phrases.values()} & {word for words in phrases.values() for word in words[:-1]}
    if any(len(parts) > 1 for parts in lists.values()):
        suspects |= vocabulary & listed
    if len({tuple(words) for words in phrases.values()}) >= len(vocabulary):
        suspects = vocabulary
    matter = [name for name, words in phrases.items() if not request.source.classes or any(map(request.names, words))]
    return [name for name in matter if suspects.intersection(phrases[name])]
