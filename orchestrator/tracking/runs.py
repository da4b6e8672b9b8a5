"""One MLflow run for each trial. Writing a trial again adds only what is new, so every write can be repeated.

A run that holds something which is no longer true is replaced by a new one. Its `jemsweep.…` tags say what it holds.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from orchestrator.migrations.runs import migrate_run
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search.headline import stored_headline
from orchestrator.tracking import artifacts, contents, replacing, view
from orchestrator.tracking.destinations import note_destination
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
# A run is replaced when one of these changes.
FIXED_CLAIMS = ("jemsweep.ended", "jemsweep.tested", "jemsweep.objective", "jemsweep.positive")


class Runs:
    """A sweep's runs in MLflow."""

    def __init__(self, client: MlflowClient, location: Location, records: Records, record: SweepRecord) -> None:
        self.client = client
        self.location = location
        self.records = records
        self.update(record)
        artifacts.prepare_folder(location)
        self.experiment = self._experiment()
        experiment = client.get_experiment(self.experiment)
        note_destination(records, location, experiment.name, experiment.creation_time)
        existing = {run.info.run_id: run for run in runs_of(self.client, self.experiment, record.id)}
        for run in list(existing.values()):
            if run.data.metrics:
                migrate_run(run.data.tags, record.classes, record.multilabel)
            replaced = existing.pop(run.data.tags.get("jemsweep.replaces"), None)
            if replaced and not is_deleted(replaced):  # the move was broken off
                replacing.retire(self.client, location, replaced, run)
        self.held = {run.data.tags["trial"]: run for run in existing.values()}  # each trial's run, as last written

    def update(self, record: SweepRecord) -> None:
        """Takes the sweep's newest record, and what its report warns of."""
        self.record = record
        self._sweep_file = to_yaml(record.document)  # every run gets a copy
        self.warnings: list[str] = stored_headline(self.records, record)["warnings"]

    def write(self, trial: Trial, winners: Collection[str]) -> str:
        """Brings a trial's run up to date, and returns its id. A run that a user has deleted stays so."""
        winner = trial.id in winners
        params = contents.params(self.record, trial)
        results = contents.results(self.record, trial, winner)
        tags = contents.tags(self.records, self.record, trial, winners)
        run = self.held.get(trial.id) or self._create(trial, {k: v for k, v in tags.items() if k.startswith("mlflow.")})
        if is_deleted(run):
            return run.info.run_id
        if _is_outdated(run, self.record, trial, params, results):
            run = self._replace(trial)
        run_id, old = run.info.run_id, dict(run.data.tags)

        # This goes first, so that whatever gets through of a broken write is known to be there.
        self.tag(run, _claims(self.record, trial, results, old))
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
            new_params = {key: value for key, value in params.items() if key not in run.data.params}
            self.client.log_batch(run_id, metrics, [Param(key, value) for key, value in new_params.items()])
            run.data.params.update(new_params)
            if tags["jemsweep.data"] != old.get("jemsweep.data"):
                self.client.log_inputs(run_id, contents.datasets(self.record))
                self.client.log_text(run_id, self._sweep_file, "sweep.yaml")
            self._log_samples(run_id, trial, logged)
            artifacts.keep_private(self.location, run.info.artifact_uri)
            if tags["state"] != old.get("state"):
                self._set_status(run_id, trial)
        self.tag(run, tags | self._description(run, trial, winner))
        return run_id

    def tag(self, run: Run, tags: dict[str, str]) -> None:
        changed = [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key) != value]
        if changed:
            self.client.log_batch(run.info.run_id, tags=changed)
        run.data.tags.update(tags)

    def _experiment(self) -> str:
        name, file = experiment_name(self.record), self.record.sweep.file
        tags = {contents.safe_name(key): contents.as_text(value) for key, value in file.tags.items()}
        tags |= view.saved_views(self.record)
        if file.description:
            tags[NOTE] = file.description
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags["mlflow.experimentKind"] = "custom_model_development"  # opens on the runs, not on LLM traces
            folder = None if self.location.is_server else self.location.artifact_folder.as_uri()
            return self.client.create_experiment(name, folder, tags)
        if experiment.lifecycle_stage == "deleted":
            raise ValueError(f"the experiment {name!r} was deleted. Restore it, or set tracking.experiment.")
        for key, value in tags.items() - experiment.tags.items():
            self.client.set_experiment_tag(experiment.experiment_id, key, value)
        return experiment.experiment_id

    def _create(self, trial: Trial, tags: dict[str, str]) -> Run:
        tags = {"mlflow.runName": trial.id} | tags | {"jemsweep.sweep_id": self.record.id, "trial": trial.id}
        started = contents.milliseconds(contents.start_time(self.record, trial))
        self.held[trial.id] = self.client.create_run(self.experiment, started, tags)
        return self.held[trial.id]

    def _replace(self, trial: Trial) -> Run:
        old = self.client.get_run(self.held[trial.id].info.run_id)  # with whatever a user has added since
        new = self._create(trial, replacing.lasting_tags(old))
        replacing.retire(self.client, self.location, old, new)
        return new

    def _set_status(self, run_id: str, trial: Trial) -> None:
        if trial.state in ("pending", "running"):
            self.client.update_run(run_id, STATUS[trial.state])
        else:
            ended = contents.milliseconds(contents.end_time(self.record, trial))
            self.client.set_terminated(run_id, STATUS[trial.state], ended)

    def _description(self, run: Run, trial: Trial, winner: bool) -> dict[str, str]:
        """The tags that change jemsweep's part of the description, and keep what a user has written in it."""
        before = run.data.tags.get("jemsweep.note", "")
        now = contents.description(self.records, self.record, trial, winner, self.warnings)
        if before == now:
            return {}
        note = self.client.get_run(run.info.run_id).data.tags.get(NOTE, "")
        users_part = note.replace(before, "").strip()
        return {NOTE: f"{now}\n\n{users_part}".strip(), "jemsweep.note": now}

    def _log_samples(self, run_id: str, trial: Trial, logged: int) -> None:
        """The store counts the grids as they were made. Here they are named for their epochs, and 0 is the start."""
        names = {0: "0000.png"} if trial.epochs and not logged else {}
        for count, epoch in enumerate(trial.epochs[logged:], logged + 1):
            mark = f"-undone-{contents.attempt(trial, epoch)}" if epoch.undone else ""
            names[count] = f"{epoch.number:04}{mark}.png"
        with TemporaryDirectory() as folder:
            for count, name in names.items():
                self.records.store.download(self.records.samples_key(trial.id, count), Path(folder, name))
            if any(Path(folder).iterdir()):
                self.client.log_artifacts(run_id, folder, "samples")


def experiment_name(record: SweepRecord) -> str:
    return record.sweep.file.tracking.experiment or record.sweep.name


def runs_of(client: MlflowClient, experiment: str, sweep_id: str) -> Iterator[Run]:
    """This sweep's runs, and no one else's."""
    ours, token = f"tags.`jemsweep.sweep_id` = '{sweep_id}'", None
    while True:
        page = client.search_runs([experiment], ours, ViewType.ALL, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def is_deleted(run: Run) -> bool:
    return run.info.lifecycle_stage == "deleted"


def _claims(record: SweepRecord, trial: Trial, results: list[Metric], old: dict[str, str]) -> dict[str, str]:
    """Tags that name whatever the run holds which could stop being true."""
    tested = any(metric.key.startswith("test/") for metric in results)
    return {
        "jemsweep.sent": str(max(len(trial.epochs), int(old.get("jemsweep.sent", 0)))),
        "jemsweep.undone": str(sum(epoch.undone for epoch in trial.epochs)),
        "jemsweep.ended": f"{trial.work} {trial.best and trial.best.score}" if results else "",
        "jemsweep.tested": trial.tested.key if trial.tested and tested else "",
        "jemsweep.objective": contents.objective(record, trial) if trial.epochs else "",
        "jemsweep.positive": record.positive or "(none)",
    }


def _is_outdated(run: Run, record: SweepRecord, trial: Trial, params: dict[str, str], results: list[Metric]) -> bool:
    """Whether the run holds epochs that were undone since, or results or settings that have changed."""
    old, held = run.data.tags, run.data.params
    claims = _claims(record, trial, results, old)
    undone = sum(epoch.undone for epoch in trial.epochs[: int(old.get("jemsweep.sent", 0))])
    return (
        undone > int(old.get("jemsweep.undone", 0))
        or any(old.get(key) and old[key] != claims[key] for key in FIXED_CLAIMS)
        or any(key.startswith("effective.") and held.get(key, value) != value for key, value in params.items())
    )
