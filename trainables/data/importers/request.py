"""What a format is asked to read."""

from dataclasses import dataclass
from pathlib import Path

from trainables.data.importers.files import Files
from trainables.settings.sources import Source


@dataclass(frozen=True)
class Request:
    """A source, and what is wanted of it.

    `first_reading` gives the table that the first release made of the same files. A sweep or model stored by that
    release needs it, since it rebuilds its split from the table. So every rule that changes the table of an input
    which that release accepted must be off under it. A rule that only accepts more inputs need not ask.
    """

    source: Source
    labelled: bool
    held_out: tuple[str, ...] = ()  # classes that are read to serve as an OOD set
    first_reading: bool = False
    multilabel: bool | None = False  # whether to give a mark for each finding; if None, only where the source has them
    groups: tuple[str, ...] = ()  # further columns to read, where the source has them

    @property
    def named_classes(self) -> tuple[str, ...]:
        return (*(self.source.classes or ()), *self.held_out)

    def files(self, root: Path) -> Files:
        return Files(root, self.first_reading)
