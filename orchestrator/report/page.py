"""Puts the report together. The template escapes all text, and the page may load and run nothing."""

import hashlib
from collections.abc import Collection
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.report.drawing import embedded
from orchestrator.report.results import Results
from orchestrator.report.sections import galleries, quality_plots, search_plots
from orchestrator.report.sections.answer import answer
from orchestrator.report.sections.tables import Interval, tables
from orchestrator.report.spreadsheet import write_csv
from orchestrator.search.findings import findings
from search_spaces.documents import to_yaml


class Report:
    """A sweep's report, as a page and as CSV files."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.tables = tables(results)

    def sheets(self) -> dict[str, bytes]:
        """Each table as a CSV file, by its name."""
        sheets = {}
        for name, table in self.tables.items():
            text = StringIO()
            write_csv(text, table.flat())
            sheets[f"{name}.csv"] = text.getvalue().encode(errors="backslashreplace")
        return sheets

    def html(self, images: bool = True) -> bytes:
        """Without `images` it names no patient and no file of one either: the data's warnings may."""
        results = self.results
        personal = {
            "examples": galleries.examples(results) if images else [],
            "unusual": galleries.unusual(results) if images else [],
            "explanations": galleries.explanations(results) if images else [],
            "warnings": [
                warning if images else warning.partition(": ")[0].rstrip(".") + "."
                for warning in results.record.overview.get("warnings", [])
            ],
        }
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.tests["interval"] = lambda cell: isinstance(cell, Interval)
        page = templates.get_template("page.html").render(self._shared | personal, images=images)
        return page.encode(errors="xmlcharrefreplace")

    @cached_property
    def _shared(self) -> dict[str, Any]:
        results, tested = self.results, bool(self.results.models)
        return {
            "results": results,
            "record": results.record,
            "answer": answer(results),
            "tables": self.tables,
            "downloads": {
                name.removesuffix(".csv"): embedded(text, "text/csv") for name, text in self.sheets().items()
            },
            "roc": quality_plots.roc_curves(results) if tested else [],
            "confusions": quality_plots.confusions(results),
            "reliability": quality_plots.reliability(results),
            "own_scores": quality_plots.score_histograms(results, own=True),
            "other_scores": quality_plots.score_histograms(results, own=False),
            "referral": quality_plots.referral(results) if tested else [],
            "curves": search_plots.learning_curves(results),
            "over_time": search_plots.objective_over_time(results),
            "settings": search_plots.settings(results),
            "rescues": search_plots.rescues(results),
            "samples": galleries.samples(results),
            "findings": findings(results.record.sweep.models, results.trials),
            "document": to_yaml(results.record.document),
        }


def write_report(records: Records, out: Path, tables: Path, images: bool, sensitivity: float) -> list[Path]:
    """Writes the page to `out` and its CSV files into the folder `tables`. Returns those files."""
    report = Report(Results(records, records.read_sweep(), records.read_trials().values(), sensitivity))
    out.write_bytes(report.html(images))
    tables.mkdir(exist_ok=True)
    sheets = {tables / name: text for name, text in report.sheets().items()}
    for file, text in sheets.items():
        file.write_bytes(text)
    return list(sheets)


def store_report(records: Records, record: SweepRecord, trials: Collection[Trial]) -> str:
    """With patients' images and without, and its tables. Returns its hash."""
    report = Report(Results(records, record, trials))
    for name, text in report.sheets().items():
        records.store.write(records.key("report", name), text)
    for images in (False, True):
        page = report.html(images)
        records.store.write(records.report_key(images), page)
    return hashlib.sha256(page).hexdigest()[:32]
