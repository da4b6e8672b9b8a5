"""The command that reports on predictions from any tool."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orchestrator.audit.options import AuditOptions, Blank, Scale, Uncertain
from orchestrator.cli.options import AsJson
from orchestrator.cli.output import check_writable, print_json
from orchestrator.terminal.console import say, tell, warn
from trainables.errors import InputError
from trainables.evaluation.metric_names import METRICS

if TYPE_CHECKING:
    from orchestrator.audit.result import Audit

DEFAULT_PAGE = Path("audit.html")
OF_EACH_CLASS = ("sensitivity", "specificity", "ppv", "npv")


def _column(text: str) -> object:
    return Option(metavar="COLUMN", help=text)


def audit(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV or Excel: one model's predictions in each.")],
    out: Annotated[Path | None, Option(help="The HTML file; audit.html if left out, or none with --json.")] = None,
    tables: Annotated[
        Path | None,
        Option(metavar="DIR", help="For a paper: every table as CSV and LaTeX, every plot as PDF, and the methods."),
    ] = None,
    label: Annotated[list[str] | None, _column("The labels. Repeat it, or give 'true_*', for each finding.")] = None,
    probability: Annotated[list[str] | None, _column("Repeat it, or give 'prob_*', for each class.")] = None,
    patient: Annotated[str | None, _column("The patient, by whom the intervals are drawn.")] = None,
    group: Annotated[list[str] | None, _column("Subgroups besides sex, age and view. May be repeated.")] = None,
    split: Annotated[str | None, _column("Test rows are scored, and validation rows set the thresholds.")] = None,
    labels: Annotated[Path | None, Option(metavar="SHEET", help="A second sheet, which holds the labels.")] = None,
    on: Annotated[str | None, _column("The image, by which sheets are joined; OURS=THEIRS if it differs.")] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class to find, if the names do not tell.")
    ] = None,
    scale: Annotated[Scale | None, Option(help="What the numbers are, if they do not show it.")] = None,
    multilabel: Annotated[bool, Option("--multilabel", help="Each column is a finding of its own.")] = False,
    uncertain: Annotated[Uncertain | None, Option(help="What a label of -1 counts as; ignore if left out.")] = None,
    blank: Annotated[Blank | None, Option(help="What a finding's empty cell means.")] = None,
    sensitivity: Annotated[float | None, Option(help="Each class's threshold reaches it; 0.9 if left out.")] = None,
    specificity: Annotated[float | None, Option(help="Or each threshold reaches this.")] = None,
    threshold: Annotated[float | None, Option(help="The model's own threshold, in place of those.")] = None,
    as_json: AsJson = False,
) -> None:
    """Report on predictions that any tool has made. It needs no sweep."""
    options = AuditOptions.among(locals())
    page = out or (DEFAULT_PAGE if tables or not as_json else None)
    check_writable(page)
    if page and page.resolve() in [file.resolve() for file in (*files, labels) if file]:
        raise InputError(f"--out names {page}, which the audit reads. Give the report a name such as report.html.")

    from orchestrator.audit import run

    found = run.audit(run.named(files), labels, options)
    for line in found.answer:
        tell(line, as_json)
    for alarm in found.alarms:
        warn(alarm)
    for note in found.notes:
        say(note)
    for caution in found.cautions:
        warn(caution)
    for line in _summary(found):
        tell(line, as_json)
    if page:
        found.write(page, tables)
        tell(f"Wrote {page}" + (f", and its tables in {tables}." if tables else "."), as_json)
    if as_json:
        print_json(found.as_json() | {"report": str(page) if page else None})


def _summary(found: "Audit") -> list[str]:
    from orchestrator.report.words import spelt
    from trainables.evaluation.operating_points import threshold_text

    comparison, lines = found.comparison, ["In brackets are 95% intervals."]
    for model in comparison.models:
        shown = {label: model.estimates[name] for name, label in comparison.headline.items() if name in model.estimates}
        lines.append(f"{model.name}: " + ", ".join(f"{label} {spelt(estimate)}" for label, estimate in shown.items()))
        for number, name in comparison.plotted_classes.items():
            own = {METRICS[kind].label: model.estimates.get(f"{kind}/{number}") for kind in OF_EACH_CLASS}
            figures = [f"{label} {estimate.value:.3f}" for label, estimate in own.items() if estimate]
            threshold = threshold_text(model.thresholds[number])
            at = f"; at a threshold of {threshold}, {', '.join(figures)}" if figures else ""
            lines.append(f"  {name}: AUROC {spelt(model.estimates[f'auroc/{number}'])}{at}")
        columns = dict.fromkeys(gap.column for gap in model.breakdown.gaps)
        if columns:
            lines.append(f"  It differs by more than chance between the groups of: {', '.join(columns)}.")
    return lines
