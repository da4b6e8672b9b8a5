"""Sections put together: as one HTML page, which may load and run nothing, and as files for a paper."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from orchestrator.report import blocks, words
from orchestrator.report.blocks import (
    AlarmText,
    Answer,
    Caution,
    Kind,
    Methods,
    Objection,
    Plots,
    Section,
    Table,
    Text,
    Verdict,
    kept,
)
from orchestrator.report.glossary import Glossary
from orchestrator.report.table_files import as_csv, as_latex, escaped
from trainables.errors import InputError
from trainables.private_files import private_file, private_folder

GATHERED = (Answer, Objection, AlarmText, Verdict, Caution)  # from all sections, for the first screen


@dataclass
class Document:
    """A report. Its first screen gathers the alarms, verdicts and cautions of all its sections."""

    title: str
    byline: str
    sections: Sequence[Section]

    @cached_property
    def answer(self) -> list[Text]:
        """The paragraphs of the first screen."""
        return [*self._all(Answer), *self._all(AlarmText), *self._verdicts]

    @property
    def in_short(self) -> list[str]:
        return [paragraph.text for paragraph in self._all(Answer)]

    @property
    def alarms(self) -> list[str]:
        return [f"{alarm.lead} {alarm.text}" for alarm in self._all(AlarmText)]

    def html(self, images: bool = True) -> bytes:
        """Without `images` it shows no patient, and names no file of one."""
        opening, sections = [], []
        for section in self.sections:
            body = [one for one in kept(section.blocks, images) if not isinstance(one, GATHERED)]
            if not section.title:
                opening += body
            elif body:
                sections.append(replace(section, blocks=[*(Text(one.text) for one in section.all(Verdict)), *body]))
        first = [*self._all(Answer), *self._all(AlarmText)]
        page = _template().render(
            document=self, first=first, opening=opening, verdicts=self._verdicts, sections=sections, glossary=Glossary()
        )
        return page.encode(errors="xmlcharrefreplace")

    def sheets(self) -> dict[str, bytes]:
        """Each table as CSV, by its file's name."""
        return {f"{table.name}.csv": as_csv(table) for table in self._all(Table)}

    def for_paper(self) -> dict[str, bytes]:
        """By their names: each table as CSV and LaTeX, each plot as PDF, and the methods as text and LaTeX."""
        files = self.sheets() | {f"{table.name}.tex": as_latex(table) for table in self._all(Table)}
        for group in self._all(Plots):
            for plot in group.plots:
                files[_new_name(f"{group.name} {plot.caption}", ".pdf", files)] = plot.pdf()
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
                private_folder(tables)
                contents = self.for_paper() if for_paper else self.sheets()
                files = {tables / name: content for name, content in contents.items()}
            for file, content in {**files, out: self.html(images)}.items():
                private_file(file).write_bytes(content)
        except OSError as error:
            raise InputError(
                f"Cannot write {error.filename or out}: {error.strerror}. Choose another place."
            ) from error
        return list(files)

    @property
    def _verdicts(self) -> list[Text]:
        """Each section's, and then all the cautions."""
        verdicts = [replace(one, section=section.id) for section in self.sections for one in section.all(Verdict)]
        cautions = " ".join(caution.text for caution in self._all(Caution))
        return [*verdicts, *([Text(cautions, "Take care.")] if cautions else [])]

    def _all(self, kind: type[Kind]) -> list[Kind]:
        return [block for section in self.sections for block in section.all(kind)]


def for_a_sandbox(page: bytes) -> bytes:
    """The copy for MLflow's frame, in which a link may lead nowhere. A click goes to the label inside it instead."""
    return page.replace(b"</head>", b"<style>a label { pointer-events: auto; }</style></head>", 1)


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
    templates.tests["a"] = isinstance
    templates.filters["embedded"] = lambda content, kind: f"data:{kind};base64,{b64encode(content).decode()}"
    templates.globals |= {"kinds": blocks, "words": words, "as_csv": as_csv}
    return templates.get_template("page.html")
