"""The report's headline as JSON, from which the terminal gives the same figures and warnings."""

import json
import math

from orchestrator.report.document import Document
from orchestrator.report.entry import LEADING, Entry, Estimates
from orchestrator.report.results import Results
from orchestrator.report.sections.answer import near_losses
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import EXTERNAL, OOD_AUROC, UNSTEERED_AUROC


def packed_headline(results: Results, document: Document) -> bytes:
    """What `orchestrator.search.headline` reads."""
    rows = [
        {
            "name": entry.name,
            "baseline": entry.baseline,
            "trials": [trial.id for trial in entry.trials],
            "metrics": {name: _with_interval(estimate) for name, estimate in _figures(results, entry).items()},
        }
        for entry in (*results.comparison.models, *results.comparison.baselines)
    ]
    warnings = [f"{alarm.lead} {alarm.text}" for alarm in document.answer if alarm.alarm]
    warnings += near_losses(results.comparison) if results.comparison.models else []
    return json.dumps({"rows": rows, "warnings": warnings}).encode()


def _figures(results: Results, entry: Entry) -> Estimates:
    """By their recorded names. `test/ood/SET/auroc` is by the entry's own score."""
    comparison = results.comparison
    keys = {f"test/{key}": key for key in comparison.headline if not key.startswith(LEADING)}
    keys[f"test/{OOD_AUROC if comparison.all_steered else UNSTEERED_AUROC}"] = LEADING
    for name in comparison.ood_sets:
        keys[f"test/ood/{name}/auroc"] = f"ood/{name}/{entry.own_score}/auroc"
        keys[f"test/ood/{name}/combined/auroc"] = f"ood/{name}/combined/auroc"
    found = {name: entry.estimates.get(key) for name, key in keys.items()}
    found |= {f"{EXTERNAL}/{name}/auroc": there.get("auroc") for name, there in entry.external.items()}
    if not entry.baseline and entry.name in results.cross_validations:
        found["folds/auroc"] = results.cross_validations[entry.name].pooled.get("auroc")
    return {name: estimate for name, estimate in found.items() if estimate}


def _with_interval(estimate: Estimate) -> dict[str, float | None]:
    low, high = (None if math.isnan(end) else end for end in estimate.interval())
    return {"value": estimate.value, "low": low, "high": high}
