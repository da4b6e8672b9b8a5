"""`summary.json`: a line for each trial, so that `status` reads one object. It can be rebuilt from the records."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from orchestrator.records import lease
from orchestrator.records.sweep import Records, Trial
from orchestrator.search.findings import findings
from orchestrator.search.scheduler import winners

Summary = dict[str, Any]

SUMMARY = "summary.json"


def summarize(models: Collection[str], trials: Collection[Trial]) -> Summary:
    best = {model: trial.id for model, trial in winners(models, trials).items()}
    ordered = sorted(trials, key=lambda trial: (trial.model, trial.number, trial.repeat))
    return {
        "best": best,
        "findings": findings(models, trials),
        "trials": [_line(trial, trial.id in best.values()) for trial in ordered],
    }


def packed(summary: Summary) -> bytes:
    return json.dumps(summary).encode()


def status(records: Records) -> Summary:
    """What `status --json` and `run --json` print."""
    record = records.read_sweep()
    lost = record.state == "running" and not ((last := lease.holder(records)) and last.alive)
    summary = None
    if not lost:  # a driver that died may have left it behind the records
        with suppress(ValueError):
            summary = json.loads(records.store.read(records.key(SUMMARY)) or b"")
    summary = summary or summarize(record.document["models"], records.read_trials().values())
    for line in summary["trials"]:
        line.setdefault("kind", "search")  # format 1 had no other
        if lost and line["state"] == "running":
            line["state"] = "lost"
    return {"name": records.name, "state": "lost" if lost else record.state, "reason": record.reason, **summary}


def _line(trial: Trial, winner: bool) -> dict[str, Any]:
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
        "metrics": trial.metrics(winner),
        "mlflow_run_id": trial.mlflow_run_id,
    }
