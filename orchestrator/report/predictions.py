"""The report on predictions alone, as `jemsweep audit` gives it. It imports no Ray, store or torch."""

from collections.abc import Sequence

from orchestrator.report.blocks import Caution, Items, Methods, Section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.document import Document
from orchestrator.report.sections.answer import answer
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

SECTIONS = (answer, classes, findings, confidence, clinical, external, subgroups, foreign, review, images, differences)


def sections_of(comparison: ModelComparison) -> list[Section]:
    return [section(comparison) for section in SECTIONS] if comparison.models else []


def report_of(
    comparison: ModelComparison, title: str, cautions: Sequence[str] = (), notes: Sequence[str] = ()
) -> Document:
    """`cautions` stand on the first screen. `notes` say how the files were read."""
    reading = Section("data", "The data", [*map(Caution, cautions), Items(notes)])
    methods = Section("methods", "Methods, for a paper", [Methods(" ".join(statistics_in_words(comparison)))])
    return Document(title, "jemsweep audit", [*sections_of(comparison), reading, methods])
