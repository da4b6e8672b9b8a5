"""Sections put together: as one HTML page, which may load and run nothing, and as files for a paper."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from orchestrator.report import words
from orchestrator.report.blocks import (
    AlarmText,
    Block,
    Caution,
    CsvTable,
    Methods,
    Plot,
    Plots,
    Section,
    Table,
    Text,
    Verdict,
    kept,
    unfolded,
)
from orchestrator.report.drawing import drawn
from orchestrator.report.table_files import as_csv, as_latex, escaped
from trainables.errors import InputError

Kind = TypeVar("Kind", bound=Block)


class Paragraph(NamedTuple):
    """A paragraph of the first screen."""

    lead: str
    text: str
    section: str = ""  # the id of the one that says more
    alarm: bool = False


@dataclass
class Document:
    """A report. Its first screen gathers the alarms, verdicts and cautions of all its sections."""

    title: str
    byline: str
    sections: Sequence[Section]

    @cached_property
    def answer(self) -> list[Paragraph]:
        paragraphs = [Paragraph(alarm.lead, alarm.text, alarm=True) for alarm in self._all(AlarmText)]
        for section in self.sections:
            verdicts = [block for block in section.blocks if isinstance(block, Verdict) and not block.empty]
            paragraphs += [Paragraph(one.lead, one.text, section.id if section.title else "") for one in verdicts]
        cautions = " ".join(caution.text for caution in self._all(Caution))
        return [*paragraphs, Paragraph("Take care.", cautions)] if cautions else paragraphs

    def html(self, images: bool = True) -> bytes:
        """Without `images` it shows no patient, and names no file of one."""
        sections = []
        for section in self.sections:
            body = kept(
                (one for one in section.blocks if not isinstance(one, AlarmText | Verdict | Caution | CsvTable)), images
            )
            verdicts = [Text(one.text) for one in self.answer if one.section == section.id]
            sections.append(replace(section, blocks=[*verdicts, *body] if body else []))
        page = _template().render(
            document=self,
            opening=[block for section in sections if not section.title for block in section.blocks],
            sections=[section for section in sections if section.title and section.blocks],
            svg=self._svg,
        )
        return page.encode(errors="xmlcharrefreplace")

    def sheets(self) -> dict[str, bytes]:
        """Each table as CSV, by its file's name."""
        return {f"{table.name}.csv": as_csv(table) for table in self._tables}

    def for_paper(self) -> dict[str, bytes]:
        """By their names: each table as CSV and LaTeX, each plot as PDF, and the methods as text and LaTeX."""
        files = self.sheets() | {f"{table.name}.tex": as_latex(table) for table in self._tables}
        for group in self._all(Plots):
            for plot in group.plots:
                files[_new_name(f"{group.name} {plot.caption}", ".pdf", files)] = drawn(plot, "pdf")
        methods = " ".join(block.text for block in self._all(Methods))
        if methods:
            files["methods.txt"] = f"{methods}\n".encode(errors="replace")
            files["methods.tex"] = f"{escaped(methods)}\n".encode(errors="replace")
        return files

    def write(self, out: Path, tables: Path | None = None, images: bool = True, for_paper: bool = True) -> list[Path]:
        """Writes the page to `out`, and into the folder `tables` the files for a paper, or else the CSV alone.

        Returns the files in that folder.
        """
        files = {}
        try:
            if tables:
                tables.mkdir(parents=True, exist_ok=True)
                contents = self.for_paper() if for_paper else self.sheets()
                files = {tables / name: content for name, content in contents.items()}
            for file, content in {**files, out: self.html(images)}.items():
                file.write_bytes(content)
        except OSError as error:
            raise InputError(
                f"Cannot write {error.filename or out}: {error.strerror}. Choose another place."
            ) from error
        return list(files)

    @cached_property
    def _tables(self) -> list[Table]:
        return [*self._all(Table), *(sheet.table for sheet in self._all(CsvTable))]

    def _all(self, kind: type[Kind]) -> Iterator[Kind]:
        """Of what names no patient."""
        for section in self.sections:
            yield from (block for block in unfolded(kept(section.blocks, images=False)) if isinstance(block, kind))

    @cached_property
    def _drawings(self) -> dict[Plot, bytes]:
        return {}

    def _svg(self, plot: Plot) -> bytes:
        """The copies with and without images share their plots, which take most of the time."""
        if plot not in self._drawings:
            self._drawings[plot] = drawn(plot, "svg")
        return self._drawings[plot]


def _new_name(text: str, suffix: str, taken: dict[str, bytes]) -> str:
    """A file's name that every system and LaTeX accept, whatever a user has called a class."""
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-")
    name, count = stem + suffix, 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}{suffix}"
    return name


@cache
def _template() -> Template:
    """It escapes all text."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["a"] = lambda thing, kind: kind in [base.__name__ for base in type(thing).__mro__]
    templates.filters["embedded"] = lambda content, kind: f"data:{kind};base64,{b64encode(content).decode()}"
    templates.filters |= {"csv": as_csv, "written": words.written, "decimal": words.decimal}
    templates.globals |= {"ends": words.ends, "split_at_code": words.CODE.split}
    return templates.get_template("page.html")
