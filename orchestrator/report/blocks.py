"""The parts of a report, as data. They know nothing of HTML, LaTeX or files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ParamSpec

from matplotlib.axes import Axes

Given = ParamSpec("Given")


class Block:
    """A part of a section. One that is empty is left out."""

    @property
    def empty(self) -> bool:
        return False


@dataclass(frozen=True)
class Text(Block):
    """A paragraph, with the words in bold that lead it."""

    text: str
    lead: str = ""

    @property
    def empty(self) -> bool:
        return not self.text


class Verdict(Text):
    """A section's conclusion. It opens the section, and stands on the first screen with its lead as a link."""


class AlarmText(Text):
    """A reason to distrust a model altogether. It stands on the first screen, above the verdicts."""


class Caution(Text):
    """A sentence that qualifies the verdicts. All cautions stand together under them."""


class Methods(Text):
    """What was done, in words for a paper."""


@dataclass(frozen=True)
class Items(Block):
    """A list of sentences."""

    items: Sequence[str]
    title: str = ""

    @property
    def empty(self) -> bool:
        return not self.items


@dataclass(frozen=True)
class Code(Block):
    """Text whose spaces and lines matter."""

    text: str


@dataclass(frozen=True)
class IntervalCell:
    """A table's cell that holds a metric and its 95% interval."""

    value: float
    low: float
    high: float
    alarming: bool = False
    winner: float | None = None  # the winner's own value, where `value` is the mean over it and its repeats


@dataclass(frozen=True)
class Table(Block):
    """Rows of text, numbers, `Interval`s and None."""

    name: str  # of its files
    header: Sequence[str]  # programs read the CSV files by these, so they stay as they are
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""
    headings: Sequence[str] = ()  # the words that people read in place of the header
    baselines: frozenset[str] = frozenset()  # a row that names one of these in its first cells is set in grey
    csv_only: frozenset[str] = frozenset()  # a row that names one of these is in the CSV file alone
    unfolded: int | None = None  # a screen shows this many rows, and the others on a click

    @property
    def empty(self) -> bool:
        return not self.rows

    @property
    def shown_header(self) -> Sequence[str]:
        return self.headings or self.header

    @property
    def shown_rows(self) -> list[Sequence[Any]]:
        return [row for row in self.rows if self.csv_only.isdisjoint(row)]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], IntervalCell | int | float) for row in self.rows)


@dataclass(frozen=True)
class CsvTable(Block):
    """A table that is written as CSV and not shown, since another one shows its figures."""

    table: Table

    @property
    def empty(self) -> bool:
        return self.table.empty


@dataclass(frozen=True)
class Plot:
    """One panel. It is drawn only when a page or a file needs it, and what is drawn with a label gets a legend."""

    caption: str  # which names its file, too
    x: str
    y: str
    draw: Callable[[Axes], None]
    detail: str = ""  # the rest of the caption, such as a metric's value
    rows: int = 0  # of a forest plot, which grows with them


@dataclass(frozen=True)
class Plots(Block):
    """Panels of one kind, side by side."""

    name: str  # with which their files' names begin
    plots: Sequence[Plot]
    title: str = ""
    note: str = ""

    @property
    def empty(self) -> bool:
        return not self.plots


@dataclass(frozen=True)
class Picture:
    """An image with its caption."""

    caption: str
    png: bytes


@dataclass(frozen=True)
class ImageRows(Block):
    """Rows of images, by their titles."""

    rows: dict[str, list[Picture]]
    title: str = ""
    note: str = ""
    large: bool = False

    @property
    def empty(self) -> bool:
        return not self.rows


@dataclass(frozen=True)
class Fold(Block):
    """Detail that a screen shows on a click. Paper shows it always."""

    summary: str
    blocks: Sequence[Block]

    @property
    def empty(self) -> bool:
        return all(block.empty for block in self.blocks)


@dataclass(frozen=True)
class Personal(Block):
    """Patients' images or file names, and what a copy without them has instead."""

    block: Block
    instead: Block = Text("")


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. One with no title belongs to the first screen."""

    id: str
    title: str
    blocks: Sequence[Block]


def section(id: str, title: str) -> Callable[[Callable[Given, Iterable[Block]]], Callable[Given, Section]]:
    """Makes a function that yields blocks give a section."""

    def decorate(blocks: Callable[Given, Iterable[Block]]) -> Callable[Given, Section]:
        @wraps(blocks)
        def made(*args: Given.args, **kwargs: Given.kwargs) -> Section:
            return Section(id, title, list(blocks(*args, **kwargs)))

        return made

    return decorate


def folded_if(many: bool, summary: str, block: Block) -> Block:
    return Fold(summary, [block]) if many else block


def kept(blocks: Iterable[Block], images: bool) -> list[Block]:
    """The blocks that have something to say, in a copy with patients' images or without them."""
    chosen = []
    for block in blocks:
        if isinstance(block, Personal):
            block = block.block if images else block.instead
        if isinstance(block, Fold):
            block = replace(block, blocks=kept(block.blocks, images))
        if not block.empty:
            chosen.append(block)
    return chosen


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]
