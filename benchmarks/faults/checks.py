"""What must hold of a sweep, whatever has happened to it. Each check yields a sentence for each violation."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import boto3

from orchestrator.records import lease
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.storage import Records
from orchestrator.records.trial import Trial
from orchestrator.search import scheduler
from orchestrator.store.folder import FolderStore
from orchestrator.store.s3 import S3Store
from trainables.errors import JemsweepError, some
from trainables.inference.manifest import WEIGHTS

# What a finished sweep may hold, apart from its checkpoints.
BELONGS = re.compile(
    r"(sweep|summary)\.json|baselines-\w+\.npz|leases/\d+\.(json|stop|finish)|logs/\d+-\d+\.log|(report|data)/\w[\w.-]*"
    r"|table-\w+\.json\.gz|mlflow/\w+\.json"
    r"|trials/[\w-]+/(trial\.json|samples/\d+\.png|predictions-\w+\.npz|fitted-\w+\.safetensors)"
)


class History:
    """Watches the stored records while the sweep runs, since what is lost and done again leaves no trace at the end."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.seen: dict[str, Trial] = {}
        self.violations: list[str] = []

    @property
    def work(self) -> int:
        return sum(trial.work for trial in self.seen.values())

    def look(self) -> None:
        with suppress(JemsweepError):  # the store is away
            for trial in self.records.read_trials().values():
                if trial.id in self.seen:
                    self.violations += gone_back(self.seen[trial.id], trial)
                self.seen[trial.id] = trial


def gone_back(before: Trial, now: Trial) -> Iterator[str]:
    if before.ended and before.state != "failed" and (now.state, now.work) != (before.state, before.work):
        yield f"ended twice: {now.id} was {before.state} at step {before.work}, and is {now.state} at step {now.work}"
    times = [epoch.time for epoch in now.epochs]
    lost = [epoch.number for epoch in before.epochs if epoch.time not in times]
    if lost:
        yield f"lost epochs: {now.id} had stored the epochs {lost}"


def endings(records: Records) -> Iterator[str]:
    """The sweep has had all its trials, and each has ended as a trial may."""
    record, trials = records.read_sweep(), records.read_trials()
    if record.state != "finished":
        yield f"unfinished: the sweep is {record.state}. {record.reason or ''}"
    if len(trials) != sum(scheduler.planned(record, trials.values()).values()):
        yield f"unfinished: there are only {len(trials)} trials"
    for trial in trials.values():
        numbers = [epoch.number for epoch in trial.epochs if not epoch.undone]
        expected = record.settings_of(trial).epochs if trial.state == "finished" else len(numbers)
        if trial.state not in ("finished", "pruned", "diverged") and not (record.cut_short and trial.given_up):
            yield f"unfinished: {trial.id} is {trial.state}. {trial.reason or ''}"
        if numbers != list(range(1, expected + 1)):
            yield f"lost epochs: {trial.id} has the epochs {numbers}"


def runs_in(records: Records, uri: str) -> list[Any]:
    """Those of the sweep's experiment that are not deleted."""
    from mlflow import MlflowClient

    experiment = MlflowClient(uri).get_experiment_by_name(records.name)
    return MlflowClient(uri).search_runs([experiment.experiment_id]) if experiment else []


def mlflow_runs(records: Records, uri: str) -> Iterator[str]:
    """One run for each trial, which has ended, with each epoch once."""
    from mlflow import MlflowClient

    client, trials, runs = MlflowClient(uri), records.read_trials(), runs_in(records, uri)
    for name in sorted({*trials, *(run.data.tags["trial"] for run in runs)}):
        own = [run for run in runs if run.data.tags["trial"] == name]
        if name not in trials or [run.info.run_id for run in own] != [trials[name].mlflow_run_id]:
            yield f"MLflow runs: {name} has {len(own)}, and not just the one in its record"
            continue
        (run,) = own
        if run.info.status in ("RUNNING", "SCHEDULED") and trials[name].state != "pending":
            yield f"MLflow runs: that of {name} has not ended"
        for metric in run.data.metrics:
            steps = Counter(point.step for point in client.get_metric_history(run.info.run_id, metric))
            if max(steps.values()) > 1:
                yield f"repeated step: {name} has one of {metric} {max(steps.values())} times"
            if metric == "val/loss" and sorted(steps) != list(range(1, trials[name].epoch + 1)):
                yield f"MLflow runs: that of {name} has the epochs {sorted(steps)}"


def checkpoints(records: Records) -> Iterator[str]:
    """Every stored file has its hash, and each trial has its best weights. A winner has all that it needs to go on."""
    winners = _ever_winners(records)
    for trial in records.read_trials().values():
        stored = Checkpoints(records, trial.id)
        keys, names = set(records.store.keys(stored.key())), stored.names()
        try:
            needed = {stored.key(trial.weights.checkpoint, WEIGHTS)} if trial.weights else set()
            if trial.id in winners and names:
                newest = stored.manifest(names[0])
                needed |= {stored.key(kept.checkpoint, file) for kept in newest.kept.values() for file in newest.hashes}
            yield from (f"damaged checkpoint: {key} is missing" for key in sorted(needed - keys))
            for name in names:
                for file, sha256 in stored.manifest(name).hashes.items():
                    if stored.key(name, file) in keys:
                        with TemporaryDirectory() as folder:
                            stored.fetch(name, file, sha256, Path(folder))
        except DamagedCheckpoint as error:
            yield f"damaged checkpoint: {error}"


def leftovers(records: Records) -> Iterator[str]:
    """No lease is held, and the store has nothing that a sweep without faults would not have left."""
    last = lease.holder(records)
    if last and not last.released:
        yield f"lease left: number {last.number} was not released"
    winners, wanted = _ever_winners(records), []
    for trial in records.read_trials().values():
        stored = Checkpoints(records, trial.id)
        best = [trial.weights.checkpoint] if trial.weights else []
        wanted += [stored.key(name, "") for name in (stored.names() if trial.id in winners else best)]
    for key in _all_keys(records):
        in_checkpoint = key.startswith(tuple(wanted)) and "/." not in key
        if not in_checkpoint and not BELONGS.fullmatch(key.removeprefix(records.key(""))):
            yield f"stray object: {key}"


def remains(records: Records, uri: str) -> Iterator[str]:
    """What is left of a sweep that was deleted."""
    if keys := _all_keys(records):
        yield f"the store has {some(keys)}"
    if runs := runs_in(records, uri):
        yield f"MLflow has {len(runs)} runs"


def _ever_winners(records: Records) -> set[str]:
    """Also those of an earlier ending, before the sweep was given more trials. Only a winner meets the test data."""
    tested = {trial.id for trial in records.read_trials().values() if trial.searched and trial.tests}
    return tested | set(records.read_sweep().winners.values())


def _all_keys(records: Records) -> list[str]:
    """With hidden files, unfinished uploads, and whatever was written while the store was away."""
    store = records.store
    if isinstance(store, FolderStore):
        split = [f"../{path.name}" for path in store.root.parent.glob("split-*")]
        return split + [
            str(path.relative_to(store.root)) for path in (store.root / records.name).rglob("*") if path.is_file()
        ]
    assert isinstance(store, S3Store)
    uploads = boto3.Session().client("s3").list_multipart_uploads(Bucket=store.bucket, Prefix=store.prefix)
    return [*store.versions(""), *(f"{one['Key']} (unfinished)" for one in uploads.get("Uploads", []))]
