"""The parts of a report, as data. They know nothing of HTML, LaTeX or files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from orchestrator.report.drawing import Plot

Source = TypeVar("Source")
Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Text:
    """A paragraph, with the words in bold that lead it."""

    text: str
    lead: str = ""
    section: str = ""  # the id of the section that says more, to which the lead links


class Answer(Text):
    """One of the plain paragraphs with which the first screen begins."""


@dataclass(frozen=True)
class Objection(Text):
    """A clause that says what stands against trusting the model to use. The answer joins them in one sentence."""

    grave: bool = False  # if so, the answer is not to rely on the model


class Verdict(Text):
    """A section's conclusion. It opens the section, and stands on the first screen with its lead as a link."""


class AlarmText(Text):
    """A reason to distrust a model altogether. It stands on the first screen, above the verdicts."""


class Caution(Text):
    """A sentence that qualifies the verdicts. All cautions stand together under them."""


class Methods(Text):
    """What was done, in words for a paper."""


class Code(Text):
    """Text whose spaces and lines matter."""


@dataclass(frozen=True)
class Items:
    """A list of sentences."""

    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class IntervalCell:
    """A table's cell that holds a metric and its 95% interval."""

    value: float
    low: float
    high: float
    alarming: bool = False
    winner: float | None = None  # the winner's own value, where `value` is the mean over it and its repeats


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers, `IntervalCell`s and None."""

    name: str  # of its files
    header: Sequence[str]  # programs read the CSV files by these, so they stay as they are
    rows: Sequence[Sequence[Any]]
    title: str = ""  # says what it shows, and begins its caption in a paper
    note: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)  # what people read in place of some of the header
    baselines: frozenset[str] = frozenset()  # a row that begins with one of these is set in grey
    csv_only: frozenset[str] = frozenset()  # a row that names one of these is in the CSV file alone
    unfolded: int | None = None  # a screen shows this many rows, and the others on a click
    on_page: bool = True  # False where another table shows its figures, so that only its files are written

    @cached_property
    def shown_header(self) -> list[str]:
        return [self.headings.get(name, name) for name in self.header]

    @cached_property
    def shown_rows(self) -> list[Sequence[Any]]:
        return [row for row in self.rows if self.csv_only.isdisjoint(row)]

    def columns_with(self, *kinds: type) -> list[bool]:
        """For each column, whether it has a cell of one of these kinds."""
        return [any(isinstance(row[place], kinds) for row in self.rows) for place in range(len(self.header))]

    @cached_property
    def numeric(self) -> list[bool]:
        return self.columns_with(IntervalCell, int, float)


@dataclass(frozen=True)
class Plots:
    """Panels of one kind, side by side."""

    name: str  # with which their files' names begin
    plots: Sequence[Plot]
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class ImageRows:
    """Rows of images, by their titles. An image is its caption and a PNG file."""

    rows: dict[str, list[tuple[str, bytes]]]
    title: str = ""
    note: str = ""
    large: bool = False


@dataclass(frozen=True)
class Fold:
    """Detail that a screen shows on a click. Paper shows it always."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Personal:
    """Patients' images or file names, and what a copy without them has instead."""

    block: "Block"
    instead: "Block" = Text("")


Block = Text | Items | Table | Plots | ImageRows | Fold | Personal


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. One with no title belongs to the first screen."""

    id: str
    title: str
    blocks: Sequence[Block]

    def all(self, kind: type[Kind]) -> list[Kind]:
        """Its blocks of this kind that name no patient."""
        return [block for block in unfolded(kept(self.blocks, images=False)) if isinstance(block, kind)]


def section(id: str, title: str) -> Callable[[Callable[[Source], Iterable[Block]]], Callable[[Source], Section]]:
    """Makes a function that yields blocks give a section."""
    return lambda blocks_of: lambda source: Section(id, title, list(blocks_of(source)))


def folded_if(many: bool, summary: str, block: Block) -> Block:
    return Fold(summary, [block]) if many else block


def kept(blocks: Iterable[Block], images: bool) -> Iterator[Block]:
    """The blocks that have something to say, in a copy with patients' images or without them."""
    for block in blocks:
        match block:
            case Personal():
                yield from kept([block.block if images else block.instead], images)
            case Fold() if inside := list(kept(block.blocks, images)):
                yield replace(block, blocks=inside)
            case Text(text=held) | Items(items=held) | Table(rows=held) | Plots(plots=held) | ImageRows(held) if held:
                yield block


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]
