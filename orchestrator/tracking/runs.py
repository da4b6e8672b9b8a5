"""One MLflow run for each trial. Writing a trial again adds only what is new, so every write can be repeated."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.tracking import view
from orchestrator.tracking.location import Location
from search_spaces.documents import flattened

STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "stopped": "KILLED",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


class Runs:
    """A sweep's runs in MLflow."""

    def __init__(self, location: Location, records: Records, record: SweepRecord) -> None:
        self.location = location
        self.records = records
        self.record = record
        self.sweep = record.sweep
        if not location.is_server:
            location.folder.mkdir(parents=True, exist_ok=True)
        self.client = MlflowClient(location.uri)
        self.experiment = self._experiment(experiment_name(record), location)
        existing = list(runs_of(self.client, record, [self.experiment]))
        self.deleted = {run.info.run_id for run in existing if run.info.lifecycle_stage == "deleted"}
        self.ids = {run.data.tags["trial"]: run.info.run_id for run in existing}
        self.tags = {run.data.tags["trial"]: run.data.tags for run in existing}  # as last written

    def write(self, trial: Trial, winner: bool) -> str:
        """Returns the run's id. The tags go last, and say how much of the trial the run holds."""
        if trial.id not in self.ids:
            identity = {"jemsweep.sweep_id": self.record.id, "trial": trial.id}
            self.ids[trial.id] = self.client.create_run(self.experiment, tags=identity, run_name=trial.id).info.run_id
        run, old, tags = self.ids[trial.id], self.tags.get(trial.id, {}), self._tags(trial, winner)
        # A damaged checkpoint cuts a record back. The epochs that are then done again have their points already.
        logged = int(old.get("jemsweep.epochs", 0))
        tags["jemsweep.epochs"] = str(max(logged, len(trial.epochs)))
        if run in self.deleted or tags.items() <= old.items():
            return run
        metrics = list(_epoch_metrics(trial, logged))
        if trial.ended:
            metrics += _final_metrics(trial, winner)
        self.client.log_batch(run, metrics, params=[] if "state" in old else self._params(trial))
        self._log_samples(run, trial, logged)
        if tags["state"] != old.get("state"):
            if trial.state in ("pending", "running"):
                self.client.update_run(run, STATUS[trial.state])
            else:
                self.client.set_terminated(run, STATUS[trial.state])
        self.tag(trial, tags)
        return run

    def tag(self, trial: Trial, tags: dict[str, str]) -> None:
        old = self.tags.get(trial.id, {})
        changed = [RunTag(key, value) for key, value in tags.items() if old.get(key) != value]
        self.client.log_batch(self.ids[trial.id], tags=changed)
        self.tags[trial.id] = old | tags

    def _experiment(self, name: str, location: Location) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {
                "mlflow.experimentKind": "custom_model_development",  # opens on the runs, not on LLM traces
                view.TAG: view.saved_view(self.sweep, self.record.created),
            }
            return self.client.create_experiment(name, location.artifacts, tags)
        if experiment.lifecycle_stage == "deleted":
            raise ValueError(f"the experiment {name!r} was deleted. Restore it, or set tracking.experiment.")
        return experiment.experiment_id

    def _params(self, trial: Trial) -> list[Param]:
        model = self.sweep.models[trial.model]
        settings = asdict(model.space.settings(trial.params))
        data = {"size": self.record.shapes[trial.model][1], "fraction": model.data.fraction}
        values = flattened(settings | {"data": data, "seed": self.sweep.file.seed})
        texts = ((key, json.dumps(value) if isinstance(value, tuple) else str(value)) for key, value in values)
        return [Param(safe_name(key), text[:6000]) for key, text in texts]

    def _tags(self, trial: Trial, winner: bool) -> dict[str, str]:
        best, weights = trial.best, trial.weights
        tags = {
            **{safe_name(key): value for key, value in self.sweep.file.tracking.tags.items()},
            "sweep": self.sweep.name,
            "trial": trial.id,
            "model": trial.model,
            "kind": trial.kind,
            "state": trial.state,
            "winner": winner,
            "restarts": len(trial.restarts),
            "stalled": bool(best and best.stalled),
            "checkpoint": self.records.store.address(Checkpoints(self.records, trial.id).key(weights.checkpoint))
            if weights
            else "",
            **{f"restart.{number}": restart for number, restart in enumerate(trial.restarts, 1)},
            **({"reason": trial.reason} if trial.reason else {}),
            "jemsweep.tested": trial.tested.key if trial.tested and (winner or trial.repeat) else "",
        }
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)[:5000] for key, value in tags.items()
        }

    def _log_samples(self, run: str, trial: Trial, logged: int) -> None:
        with TemporaryDirectory() as folder:
            for count in range(logged + 1, len(trial.epochs) + 1):
                key = self.records.samples_key(trial.id, count)
                if self.records.store.download(key, file := Path(folder, posixpath.basename(key))):
                    self.client.log_artifact(run, str(file), "samples")


def experiment_name(record: SweepRecord) -> str:
    return record.sweep.file.tracking.experiment or record.sweep.name


def runs_of(client: MlflowClient, record: SweepRecord, experiments: list[str]) -> Iterator[Run]:
    """This sweep's runs, and no one else's."""
    ours, token = f"tags.`jemsweep.sweep_id` = '{record.id}'", None
    while True:
        page = client.search_runs(experiments, ours, ViewType.ALL, page_token=token)
        yield from page
        if not (token := page.token):
            return


def safe_name(name: str) -> str:
    """One name that MLflow refuses drops its whole batch, and a metric's name may hold a class's."""
    if re.fullmatch(r"[\w\-. /]{1,240}", name) and posixpath.normpath(name) == name and name[0] not in "./":
        return name
    plain = re.sub(r"[^\w\- /]|(?<!\w)/", "_", name)
    return f"{plain[:230]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _epoch_metrics(trial: Trial, logged: int) -> Iterator[Metric]:
    """The step counts every epoch that was run, undone ones too, so that it never repeats."""
    for step, epoch in enumerate(trial.epochs[logged:], logged + 1):
        values = {**epoch.metrics, "epoch": epoch.number} | ({} if epoch.score is None else {"objective": epoch.score})
        yield from (Metric(safe_name(name), value, int(epoch.time * 1000), step) for name, value in values.items())


def _final_metrics(trial: Trial, winner: bool) -> Iterator[Metric]:
    """MLflow's table shows a metric's last value, so the best epoch's stand under `best/`."""
    if not (best := trial.best) or best.score is None:
        return
    step, time = trial.epochs.index(best) + 1, int(best.time * 1000)
    values = {"best/objective": best.score, "best/epoch": best.number}
    values |= {f"best/{name}": value for name, value in best.metrics.items() if name.startswith("val/")}
    yield from (Metric(safe_name(name), value, time, step) for name, value in values.items())
    if trial.tested and (winner or trial.repeat):
        # Testing again with a further OOD set changes the mean, and of two values at one step MLflow shows the later.
        time += len(trial.tested.metrics)
        yield from (Metric(safe_name(name), value, time, step) for name, value in trial.tested.metrics.items())
