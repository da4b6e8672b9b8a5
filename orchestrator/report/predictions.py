"""The report on predictions alone, as `jemsweep audit` gives it. It imports no Ray, store or torch."""

from collections.abc import Iterator, Sequence

from orchestrator.report.blocks import Caution, Items, Methods, Objection, Section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.document import Document
from orchestrator.report.sections.answer import answer, in_short
from orchestrator.report.sections.classes import classes
from orchestrator.report.sections.clinical import clinical
from orchestrator.report.sections.confidence import confidence
from orchestrator.report.sections.differences import differences
from orchestrator.report.sections.external import external
from orchestrator.report.sections.findings import findings
from orchestrator.report.sections.foreign import foreign
from orchestrator.report.sections.images import images
from orchestrator.report.sections.review import review
from orchestrator.report.sections.statistics import statistics_in_words
from orchestrator.report.sections.subgroups import subgroups
from orchestrator.report.short_answer import images_and_patients
from orchestrator.report.words import listed

SECTIONS = (answer, classes, findings, confidence, clinical, external, subgroups, foreign, review, images, differences)


def sections_of(comparison: ModelComparison, first: Sequence[Section], last: Sequence[Section]) -> list[Section]:
    """The short answer comes first, and is made last, from what all the others object."""
    if not comparison.models:
        return [*first, *last]
    sections = [*first, *(section(comparison) for section in SECTIONS), *last]
    return [in_short(comparison, [one for section in sections for one in section.all(Objection)]), *sections]


def report_of(
    comparison: ModelComparison,
    title: str,
    cautions: Sequence[str] = (),
    notes: Sequence[str] = (),
    objections: Sequence[str] = (),
) -> Document:
    """`cautions` and `objections` stand on the first screen. `notes` say how the files were read."""
    reading = Section("data", "The data", [*map(Objection, objections), *map(Caution, cautions), Items(notes)])
    words = " ".join([*_data_in_words(comparison), *statistics_in_words(comparison)])
    methods = Section("methods", "Methods, for a paper", [Methods(words)])
    return Document(title, "jemsweep audit", sections_of(comparison, [], [reading, methods]))


def _data_in_words(comparison: ModelComparison) -> Iterator[str]:
    table, names = comparison.models[0].table, [model.name for model in comparison.models]
    kinds = "findings" if comparison.multilabel else "classes"
    yield (
        f"The predictions in {listed(names, 20)} were scored on {images_and_patients(table)}, "
        f"with {len(comparison.classes)} {kinds} ({listed(comparison.classes, 20)})."
    )
