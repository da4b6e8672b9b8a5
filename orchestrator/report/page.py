"""A sweep's report: which sections it has, and how it is written and stored."""

import hashlib
import json
from collections.abc import Callable, Collection
from pathlib import Path

from orchestrator.records.lease import begun_sweep
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.document import Document
from orchestrator.report.entry import LEADING, json_of
from orchestrator.report.predictions import sections_of
from orchestrator.report.results import Results
from orchestrator.report.sections.answer import near_losses
from orchestrator.report.sections.choice import choice
from orchestrator.report.sections.data import data
from orchestrator.report.sections.folds import folds
from orchestrator.report.sections.front import front
from orchestrator.report.sections.measures import measures
from orchestrator.report.sections.methods import methods
from orchestrator.report.sections.pairs import pairs
from orchestrator.report.sections.repeating import repeating
from orchestrator.report.sections.search import search
from orchestrator.report.sections.shortcuts import shortcuts
from orchestrator.report.sections.state import state
from orchestrator.report.sections.training import training
from orchestrator.report.verdicts import leader
from orchestrator.report.words import counted
from trainables.evaluation.operating_points import goal_of

# Before and after those that need only predictions.
FIRST = (shortcuts,)
LAST = (pairs, measures, state, folds, data, choice, front, training, search, methods, repeating)


class Report(Document):
    """The document for a sweep, whether it has finished or not."""

    def __init__(self, results: Results) -> None:
        record = results.record
        status = f"{record.state} early" if record.cut_short else record.state
        first, last = ([section(results) for section in sections] for sections in (FIRST, LAST))
        super().__init__(
            title=f"{record.sweep.name}: which model can be trusted?",
            byline=f"jemsweep report · {counted(len(results.trials), 'trial')} · {status}",
            sections=sections_of(results.comparison, first, last),
        )


def write_report(
    records: Records,
    out: Path,
    tables: Path,
    images: bool,
    sensitivity: float | None = None,
    specificity: float | None = None,
    for_paper: bool = False,
    warn: Callable[[str], object] = lambda _: None,
) -> list[Path]:
    """Writes the page to `out`, and its CSV files or all the files for a paper into `tables`. Returns those files."""
    goal = goal_of(sensitivity, specificity)
    results = Results(records, record := begun_sweep(records), records.read_trials().values(), goal)
    records.read_again(record)
    if results.damage:
        warn(" ".join(results.damage))
    return Report(results).write(out, tables, images, for_paper)


def store_report(records: Records, record: SweepRecord, trials: Collection[Trial]) -> str:
    """With patients' images and without, and its tables and headline. Returns its hash."""
    results = Results(records, record, trials)
    report = Report(results)
    files = report.sheets() | {"headline.json": packed_headline(results, report)}
    for name, content in files.items():
        records.store.write(records.key("report", name), content)
    for key in records.store.keys(records.key("report")):
        if key.endswith(".csv") and Path(key).name not in files:  # of a section that an earlier report had
            records.store.delete(key)
    for images in (False, True):
        page = report.html(images)
        records.store.write(records.report_key(images), page)
    return hashlib.sha256(page).hexdigest()[:32]


def packed_headline(results: Results, document: Document) -> bytes:
    """The first screen's figures and warnings as JSON, which `orchestrator.search.headline` reads for the terminal."""
    comparison, rows = results.comparison, []
    for entry in (*comparison.models, *comparison.baselines):
        internal = [metric for metric in comparison.headline if not metric.startswith(LEADING)]
        keys = comparison.recorded_names(entry, internal, external=["auroc", "sensitivity", "specificity"])
        metrics = {name: json_of(entry.estimates[key]) for name, key in keys.items()}
        _, pooled = results.cross_validations.get(entry.name, ({}, {}))
        if "auroc" in pooled and not entry.baseline:
            metrics["folds/auroc"] = json_of(pooled["auroc"])
        trials = [trial.id for trial in entry.trials]
        rows.append({"name": entry.name, "baseline": entry.baseline, "trials": trials, "metrics": metrics})
    warnings = [*document.alarms, *(near_losses(comparison) if comparison.models else [])]
    best = leader(comparison).name if comparison.models else None
    return json.dumps({"rows": rows, "warnings": warnings, "answer": document.in_short, "leader": best}).encode()
