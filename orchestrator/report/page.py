"""Puts the report together. The template escapes all text, and the page may load and run nothing."""

from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from orchestrator.findings import findings
from orchestrator.report import pictures, quality_charts, search_charts
from orchestrator.report.answer import answer
from orchestrator.report.drawing import embedded
from orchestrator.report.results import Results
from orchestrator.report.tables import Figure, tables
from orchestrator.spreadsheet import write_csv
from search_spaces.documents import to_yaml


class Report:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.tables = tables(results)

    def sheets(self) -> dict[str, bytes]:
        """Each table as a CSV file, by its name."""
        sheets = {}
        for name, table in self.tables.items():
            write_csv(text := StringIO(), table.flat())
            sheets[f"{name}.csv"] = text.getvalue().encode(errors="backslashreplace")
        return sheets

    def html(self, images: bool = True) -> bytes:
        """Without `images` it names no patient and no file of one either: the data's warnings may."""
        results = self.results
        personal = {
            "examples": pictures.examples(results) if images else [],
            "unusual": pictures.unusual(results) if images else [],
            "explanations": pictures.explanations(results) if images else [],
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
        templates.tests["figure"] = lambda cell: isinstance(cell, Figure)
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
            "roc": quality_charts.roc_curves(results) if tested else [],
            "confusions": quality_charts.confusions(results),
            "reliability": quality_charts.reliability(results),
            "own_scores": quality_charts.score_histograms(results, own=True),
            "other_scores": quality_charts.score_histograms(results, own=False),
            "referral": quality_charts.referral(results) if tested else [],
            "curves": search_charts.learning_curves(results),
            "over_time": search_charts.objective_over_time(results),
            "settings": search_charts.settings(results),
            "rescues": search_charts.rescues(results),
            "samples": pictures.samples(results),
            "findings": findings(results.record.sweep.models, results.trials),
            "document": to_yaml(results.record.document),
        }
