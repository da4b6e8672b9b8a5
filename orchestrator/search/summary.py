"""`summary.json`: a line for each trial, so that `status` reads one object. It can be rebuilt from the records."""

import json
from collections.abc import Collection
from typing import Any

from orchestrator.records import lease
from orchestrator.records.sweep import Records, SweepRecord, Trial, sweep_names
from orchestrator.search.findings import findings
from orchestrator.search.scheduler import is_tested, winners
from orchestrator.store.base import Store
from trainables.errors import JemsweepError
from trainables.evaluation.metric_names import HEADLINE, with_unsteered

Summary = dict[str, Any]

SUMMARY = "summary.json"


def unsteered_sets(record: SweepRecord) -> list[str]:
    """The OOD sets with `use: test`. They are read from the document, since parsing it may import a user's code."""
    sets = record.document.get("ood") or {}
    return [name for name, ood in sets.items() if ood and ood.get("use") == "test"]


def shown_metrics(record: SweepRecord, trial: Trial, winner: bool) -> dict[str, float]:
    """A trial's own metrics at its best epoch, as they are shown everywhere. The test's headline comes first.

    Only a winner or a repeat shows test metrics, and only those of its present weights on the sweep's present data.
    """
    metrics = dict(trial.best.metrics) if trial.best else {}
    if trial.tested and (winner or trial.repeat) and trial.weights and is_tested(trial, record.fingerprints):
        metrics = with_unsteered(metrics | trial.tested.metrics, unsteered_sets(record))
    first = [f"test/{name}" for name in HEADLINE]
    return {name: metrics[name] for name in first if name in metrics} | metrics


def summary_of(record: SweepRecord, trials: Collection[Trial]) -> Summary:
    models = record.document["models"]
    best = {model: trial.id for model, trial in winners(models, trials).items()}
    ordered = sorted(trials, key=lambda trial: (trial.model, trial.number, trial.repeat))
    return {
        "best": best,
        "unsteered_ood": unsteered_sets(record),
        "findings": findings(models, trials),
        "trials": [_line(record, trial, trial.id in best.values()) for trial in ordered],
    }


def packed(summary: Summary) -> bytes:
    return json.dumps(summary).encode()


def status(records: Records) -> Summary:
    """What `status --json` and `run --json` print."""
    record = records.read_sweep()
    lost = record.state == "running" and not _has_driver(records)
    summary = None if lost else _stored(records)  # a driver that died may have left it behind the records
    summary = summary or summary_of(record, records.read_trials().values())
    for line in summary["trials"]:
        if lost and line["state"] == "running":
            line["state"] = "lost"
    return {"name": records.name, "state": "lost" if lost else record.state, "reason": record.reason, **summary}


def listing(store: Store) -> list[dict[str, Any]]:
    """What `list --json` prints. A damaged sweep is listed too, and `status` says what is wrong with it."""
    lines = []
    for name in sweep_names(store):
        try:
            seen = status(Records(store, name))
        except JemsweepError:
            seen = {"state": "unreadable", "trials": [], "best": {}}
        lines.append({"name": name, "state": seen["state"], "trials": len(seen["trials"]), "best": seen["best"]})
    return lines


def _has_driver(records: Records) -> bool:
    holder = lease.holder(records)
    return holder is not None and holder.alive


def _stored(records: Records) -> Summary | None:
    """None if it is missing or damaged, or if an earlier release wrote it with fewer fields."""
    try:
        summary = json.loads(records.store.read(records.key(SUMMARY)) or b"")
    except ValueError:
        return None
    return summary if "unsteered_ood" in summary else None


def _line(record: SweepRecord, trial: Trial, winner: bool) -> dict[str, Any]:
    best = trial.best
    return {
        "id": trial.id,
        "model": trial.model,
        "kind": trial.kind,
        "state": trial.state,
        "reason": trial.reason,
        "epoch": trial.epoch,
        "seconds": round(trial.seconds, 1),
        "restarts": len(trial.restarts),
        "restart_log": [str(restart) for restart in trial.restarts],
        "stalled": bool(best and best.stalled),
        "params": trial.params,
        "effective": trial.effective,
        "objective": best.score if best else None,
        "metrics": shown_metrics(record, trial, winner),
        "mlflow_run_id": trial.mlflow_run_id,
    }
