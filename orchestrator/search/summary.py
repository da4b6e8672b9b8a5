"""`summary.json`: a line for each trial, so that `status` reads one object. It can be rebuilt from the records."""

import json
from collections.abc import Collection
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from orchestrator.migrations.summaries import is_outdated
from orchestrator.records import lease
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, in_order
from orchestrator.search.advice import advice, verdicts
from orchestrator.search.headline import stored_headline
from orchestrator.search.progress import planned_epochs, progress
from orchestrator.search.ranking import fronts, meets_requirements, met_test_set, winners
from orchestrator.search.scheduler import is_tested
from search_spaces.documents import flattened
from trainables.evaluation.metric_names import HEADLINE
from trainables.inference.permission import runs_own_code
from trainables.settings.seen import seen_sets

Summary = dict[str, Any]

SUMMARY = "summary.json"

_NOTHING_YET: Summary = {
    "reason": None,
    "seconds": 0,
    "positive": None,
    "best": {},
    "best_so_far": {},
    "front": {},
    "front_metrics": {},
    "chosen": {},
    "changes": [],
    "met_test_set": 0,
    "done": 0,
    "planned": None,
    "seconds_left": None,
    "unsteered_ood": [],
    "findings": [],
    "trials": [],
    "headline": [],
    "warnings": [],
}


def unsteered_sets(record: SweepRecord) -> list[str]:
    """The OOD sets with `use: test`."""
    return [name for name, ood in record.sweep.file.ood.items() if ood.use == "test"]


def shown_metrics(record: SweepRecord, trial: Trial, winner: bool) -> dict[str, float]:
    """A trial's own metrics at its best epoch, as they are shown everywhere. The test's headline comes first.

    Only a winner or a repeat shows test metrics, and only those of its present weights on the sweep's present data.
    A fold's `val/…` are those of the images that it held out.
    """
    metrics = dict(trial.best.metrics) if trial.best else {}
    if trial.tested and (winner or not trial.searched) and trial.weights and is_tested(trial, record.fingerprints):
        metrics = trial.tested.metrics | metrics
    first = [f"test/{name}" for name in HEADLINE]
    return {name: metrics[name] for name in first if name in metrics} | metrics


def comparable_settings(record: SweepRecord, trial: Trial, effective: bool = False) -> dict[str, Any]:
    """All that a trial began with, or else had at its best epoch, by dotted keys, but for what its network lacks."""
    settings = record.effective_settings_of(trial) if effective else record.settings_of(trial)
    data = record.sweep.models[trial.model].data
    document, network = asdict(settings), settings.network
    of_network = document.get("network", {"name": network.name})  # a loop names its own as `model`
    document["network"] = {key: value for key, value in of_network.items() if key in network.keys}
    document["data"] = {"size": record.shapes[trial.model][1], "fraction": data.fraction}
    document["data"]["labelled"] = data.labelled or "all"
    document |= {"recipe": trial.params["recipe"]} if "recipe" in trial.params else {}
    return dict(flattened(document | {"seed": record.sweep.file.seed}))


def summary_of(record: SweepRecord, trials: Collection[Trial]) -> Summary:
    best = {model: trial.id for model, trial in winners(record, trials).items()}
    return {
        "positive": record.positive,
        "best": best,
        "best_so_far": {model: trial.id for model, trial in winners(record, trials, provisional=True).items()},
        "front": {model: [trial.id for trial in front] for model, front in fronts(record, trials).items()},
        "front_metrics": {name: list(model.objective) for name, model in record.sweep.models.items() if model.pareto},
        **progress(record, trials),
        "met_test_set": len(met_test_set(trials)),
        "unsteered_ood": unsteered_sets(record),
        "findings": [*verdicts(record, trials), *advice(record, trials)],
        "trials": [_line(record, trial, trial.id in best.values()) for trial in in_order(trials)],
    }


def packed(summary: Summary) -> bytes:
    return json.dumps(summary).encode()


def status(records: Records) -> Summary:
    """What `status --json` and `run --json` print."""
    process = lease.driver_or_starter(records)
    is_starting = process and process.is_starting
    if process and not records.find_sweep():
        return {"name": records.name, "state": "starting", **deepcopy(_NOTHING_YET)}
    record, driven = records.read_sweep(), process and not is_starting
    lost = record.state == "running" and not driven

    summary = records.last_summary()
    if lost or is_outdated(summary):  # a driver that died may have left it behind the records
        summary = summary_of(record, records.read_trials().values())
    for line in summary["trials"]:
        if lost and line["state"] == "running":
            line["state"] = "lost"
    gone = records.lost_winners(record)
    for key in ("best", "best_so_far"):
        summary[key] = {model: trial for model, trial in summary[key].items() if model not in gone}

    headline, seconds = stored_headline(records, record), lease.seconds_run(records)
    warnings = [*gone.values(), *headline["warnings"]]
    return {
        "name": records.name,
        "state": "starting" if is_starting else "lost" if lost else record.state,
        "reason": record.reason,
        "seconds": round(seconds),
        "chosen": record.chosen,
        "changes": [
            {"time": one.time, "user": one.user, "keys": {key: list(pair) for key, pair in one.keys.items()}}
            for one in record.changes
        ],
        **summary,
        "seconds_left": _seconds_left(record, summary["seconds_left"], seconds),
        "headline": headline["rows"],
        "answer": headline["answer"],
        "leader": headline["leader"],
        "warnings": warnings,
        "findings": [*warnings, *summary["findings"]],
    }


def _seconds_left(record: SweepRecord, estimate: int | None, spent: float) -> int | None:
    if record.state in ("finished", "failed"):
        return 0
    limit = record.sweep.file.search.max_time
    return min(estimate, max(0, round(limit - spent))) if limit and estimate else estimate


def _line(record: SweepRecord, trial: Trial, winner: bool) -> dict[str, Any]:
    best = trial.best
    return {
        "id": trial.id,
        "model": trial.model,
        "kind": trial.kind,
        "state": trial.state,
        "reason": trial.reason,
        "epoch": trial.epoch,
        "epochs": planned_epochs(record, trial),
        "best_epoch": best.number if best else None,
        "seconds": round(trial.seconds, 1),
        "crashes": trial.crashed,
        "restarts": len(trial.restarts),
        "restarts_before_best": len(trial.restarts_before_best),
        "restart_log": [str(restart) for restart in trial.restarts],
        "stalled": bool(best and best.stalled),
        "meets_require": meets_requirements(trial) if best else None,
        "revision": trial.revision,
        "given": trial.given,
        "params": trial.params,
        "effective": trial.effective,
        "objective": best.score if best else None,
        "metrics": shown_metrics(record, trial, winner),
        "seen_ood": seen_sets(record.sweep.file.ood, record.settings_of(trial)),
        "own_code": runs_own_code(record.settings_of(trial)),
        **trial.usage.shown(),
        "mlflow_run_id": trial.mlflow_run_id,
    }
