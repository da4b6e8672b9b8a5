"""One MLflow run for each trial. Writing a trial again adds only what is new, so every write can be repeated.

A run that holds something which is no longer true is replaced by a new one. Its `jemsweep.…` tags say what it holds.
"""

import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.headline import stored_headline
from orchestrator.tracking import connection, contents, replacing, view
from orchestrator.tracking.location import Location
from search_spaces.documents import to_yaml

STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "stopped": "KILLED",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
NOTE = "mlflow.note.content"  # which MLflow shows as the description
FIXED_CLAIMS = ("jemsweep.ended", "jemsweep.tested", "jemsweep.objective")  # a run is replaced when one changes


class Runs:
    """A sweep's runs in MLflow."""

    def __init__(self, location: Location, records: Records, record: SweepRecord) -> None:
        self.location = location
        self.records = records
        self.update(record)
        self.busy_until = 0.0  # until when an upload may rightly take, in monotonic seconds
        location.check(record.sweep)
        if not location.is_server:
            location.folder.mkdir(parents=True, exist_ok=True)
        self.client = connection.connect(location)
        self.experiment = self._experiment()
        existing = {run.info.run_id: run for run in runs_of(self.client, [self.experiment], record.id)}
        for run in list(existing.values()):
            replaced = existing.pop(run.data.tags.get("jemsweep.replaces"), None)
            if replaced and replaced.info.lifecycle_stage == "active":  # the move was broken off
                self._retire(replaced, run.info.run_id)
        by_trial = {run.data.tags["trial"]: run for run in existing.values()}
        self.deleted = {run.info.run_id for run in existing.values() if run.info.lifecycle_stage == "deleted"}
        self.ids = {trial: run.info.run_id for trial, run in by_trial.items()}
        self.tags = {trial: _tags_of(run) for trial, run in by_trial.items()}  # as last written
        self._params = {trial: run.data.params for trial, run in by_trial.items()}

    def update(self, record: SweepRecord) -> None:
        """Takes the sweep's newest record, and what its report warns of."""
        self.record = record
        self._sweep_file = to_yaml(record.document)  # every run gets a copy
        self.warnings: list[str] = stored_headline(self.records, record)["warnings"]

    def write(self, trial: Trial, winners: Collection[str]) -> str:
        """Brings a trial's run up to date, and returns its id."""
        if self.ids.get(trial.id) in self.deleted:
            return self.ids[trial.id]
        winner = trial.id in winners
        params = contents.params(self.record, trial)
        results = contents.results(self.record, trial, winner)
        tags = contents.tags(self.records, self.record, trial, winners)
        if trial.id not in self.ids:
            self._create(trial, tags={key: value for key, value in tags.items() if key.startswith("mlflow.")})
        elif self._is_outdated(trial, params, results):
            self._replace(trial)
        run, old = self.ids[trial.id], self.tags[trial.id]

        # This goes first, so that whatever gets through of a broken write is known to be there.
        self.tag(trial, _claims(self.record, trial, results, old))
        # These go last. A damaged checkpoint cuts a record back, and the epochs done again have their points already.
        logged = int(old.get("jemsweep.epochs", 0))
        tags["jemsweep.epochs"] = str(max(logged, len(trial.epochs)))
        tags["jemsweep.results"] = str(len(results))
        tags["jemsweep.data"] = " ".join(self.record.fingerprints)[:5000]
        if not tags.items() <= old.items():
            metrics = [
                *contents.epoch_metrics(self.record, trial, logged),
                *contents.rescue_metrics(self.record, trial, int(old.get("restarts", 0))),
                *results,
            ]
            new_params = {key: value for key, value in params.items() if key not in self._params[trial.id]}
            self.client.log_batch(run, metrics, [Param(key, value) for key, value in new_params.items()])
            self._params[trial.id] |= new_params
            if tags["jemsweep.data"] != old.get("jemsweep.data"):
                self.client.log_inputs(run, contents.datasets(self.record))
                self.client.log_text(run, self._sweep_file, "sweep.yaml")
            self._log_samples(trial, logged)
            if tags["state"] != old.get("state"):
                self._set_status(trial)
        self.tag(trial, tags | self._description(trial, winner))
        return run

    def upload(self, send: Callable[[str, str], None], to: str, folder: Path) -> None:
        """Sends a folder that may be large to a run or a model."""
        with connection.uploading(folder) as seconds:
            self.busy_until = time.monotonic() + seconds
            try:
                send(to, str(folder))
            finally:
                self.busy_until = 0.0

    def tag(self, trial: Trial, tags: dict[str, str]) -> None:
        old = self.tags[trial.id]
        changed = [RunTag(key, value) for key, value in tags.items() if old.get(key) != value]
        if changed:
            self.client.log_batch(self.ids[trial.id], tags=changed)
        self.tags[trial.id] = old | tags

    def _experiment(self) -> str:
        name, file = experiment_name(self.record), self.record.sweep.file
        tags = {contents.safe_name(key): contents.as_text(value) for key, value in file.tags.items()}
        tags |= view.saved_views(self.record)
        if file.description:
            tags[NOTE] = file.description
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags["mlflow.experimentKind"] = "custom_model_development"  # opens on the runs, not on LLM traces
            return self.client.create_experiment(name, self.location.artifacts, tags)
        if experiment.lifecycle_stage == "deleted":
            raise ValueError(f"the experiment {name!r} was deleted. Restore it, or set tracking.experiment.")
        for key, value in tags.items() - experiment.tags.items():
            self.client.set_experiment_tag(experiment.experiment_id, key, value)
        return experiment.experiment_id

    def _create(self, trial: Trial, tags: dict[str, str]) -> None:
        tags = {"mlflow.runName": trial.id} | tags | {"jemsweep.sweep_id": self.record.id, "trial": trial.id}
        started = contents.milliseconds(contents.start_time(self.record, trial))
        self.ids[trial.id] = self.client.create_run(self.experiment, started, tags).info.run_id
        self.tags[trial.id], self._params[trial.id] = tags, {}

    def _is_outdated(self, trial: Trial, params: dict[str, str], results: list[Metric]) -> bool:
        """Whether the run holds epochs that were undone since, or results or settings that have changed."""
        old, held = self.tags[trial.id], self._params[trial.id]
        claims = _claims(self.record, trial, results, old)
        undone = sum(epoch.undone for epoch in trial.epochs[: int(old.get("jemsweep.sent", 0))])
        return (
            undone > int(old.get("jemsweep.undone", 0))
            or any(old.get(key) and old[key] != claims[key] for key in FIXED_CLAIMS)
            or any(key.startswith("effective.") and held.get(key, value) != value for key, value in params.items())
        )

    def _replace(self, trial: Trial) -> None:
        old = self.client.get_run(self.ids[trial.id])
        links = {"jemsweep.replaces": old.info.run_id, "jemsweep.note": old.data.tags.get("jemsweep.note", "")}
        self._create(trial, replacing.lasting_tags(old) | links)
        self._retire(old, self.ids[trial.id])
        self._params[trial.id] = self.client.get_run(self.ids[trial.id]).data.params

    def _retire(self, old: Run, successor: str) -> None:
        replacing.copy_users_work(self.client, old, successor)
        replacing.delete_run(self.client, self.location, old)

    def _set_status(self, trial: Trial) -> None:
        run, status = self.ids[trial.id], STATUS[trial.state]
        if trial.state in ("pending", "running"):
            self.client.update_run(run, status)
        else:
            self.client.set_terminated(run, status, contents.milliseconds(contents.end_time(self.record, trial)))

    def _description(self, trial: Trial, winner: bool) -> dict[str, str]:
        """The tags that change jemsweep's part of the description, and keep what a user has written in it."""
        before = self.tags[trial.id].get("jemsweep.note", "")
        now = contents.description(self.records, self.record, trial, winner, self.warnings)
        if before == now:
            return {}
        note = self.client.get_run(self.ids[trial.id]).data.tags.get(NOTE, "")
        users_part = note.replace(before, "").strip()
        return {NOTE: f"{now}\n\n{users_part}".strip(), "jemsweep.note": now}

    def _log_samples(self, trial: Trial, logged: int) -> None:
        """The store counts the grids as they were made. Here they are named for their epochs, and 0 is the start."""
        names = {0: "0000.png"} if trial.epochs and not logged else {}
        for count, epoch in enumerate(trial.epochs[logged:], logged + 1):
            mark = f"-undone-{contents.attempt(trial, epoch)}" if epoch.undone else ""
            names[count] = f"{epoch.number:04}{mark}.png"
        with TemporaryDirectory() as folder:
            for count, name in names.items():
                self.records.store.download(self.records.samples_key(trial.id, count), Path(folder, name))
            if any(Path(folder).iterdir()):
                self.client.log_artifacts(self.ids[trial.id], folder, "samples")


def experiment_name(record: SweepRecord) -> str:
    return record.sweep.file.tracking.experiment or record.sweep.name


def runs_of(client: MlflowClient, experiments: list[str], sweep_id: str) -> Iterator[Run]:
    """This sweep's runs, and no one else's."""
    ours, token = f"tags.`jemsweep.sweep_id` = '{sweep_id}'", None
    while True:
        page = client.search_runs(experiments, ours, ViewType.ALL, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def _claims(record: SweepRecord, trial: Trial, results: list[Metric], old: dict[str, str]) -> dict[str, str]:
    """Tags that name whatever the run holds which could stop being true."""
    tested = any(metric.key.startswith("test/") for metric in results)
    return {
        "jemsweep.sent": str(max(len(trial.epochs), int(old.get("jemsweep.sent", 0)))),
        "jemsweep.undone": str(sum(epoch.undone for epoch in trial.epochs)),
        "jemsweep.ended": f"{trial.work} {trial.best and trial.best.score}" if results else "",
        "jemsweep.tested": trial.tested.key if trial.tested and tested else "",
        "jemsweep.objective": contents.objective(record, trial) if trial.epochs else "",
    }


def _tags_of(run: Run) -> dict[str, str]:
    """A run's tags, with the claims that version 0.1.0 did not write."""
    tags = dict(run.data.tags)
    tags.setdefault("jemsweep.sent", tags.get("jemsweep.epochs", "0"))
    if "test/loss" in run.data.metrics and not tags.get("jemsweep.tested"):
        tags["jemsweep.tested"] = "as a former winner"
    return tags
