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
from orchestrator.tracking import artifacts, contents, notes, replacing
from orchestrator.tracking.contents import FRONT
from orchestrator.tracking.destinations import note_destination
from orchestrator.tracking.experiments import describe, experiment_of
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
# A run is replaced when one of these changes.
FIXED_CLAIMS = ("jemsweep.ended", "jemsweep.tested", "jemsweep.objective", "jemsweep.positive")


class Runs:
    """A sweep's runs in MLflow. It remembers what they hold, so it serves for one `Turn`."""

    def __init__(
        self, client: MlflowClient, location: Location, records: Records, record: SweepRecord, restore: bool = False
    ) -> None:
        """With `restore`, the runs and models that a user has deleted come back."""
        self.restore = restore
        self.client = client
        self.location = location
        self.records = records
        self.update(record)
        experiment = experiment_of(client, location, record)
        self.experiment = experiment.experiment_id
        note_destination(records, location, experiment.name, experiment.creation_time)
        describe(client, experiment, record)
        self.held: dict[str, Run] = {}  # each trial's run, as last written
        self._found: dict[str, list[Run]] = {}  # all the runs of each trial that has not been written yet
        for run in runs_of(client, self.experiment, record.id):
            self._found.setdefault(run.data.tags.get("trial", ""), []).append(run)

    def update(self, record: SweepRecord) -> None:
        """Takes the sweep's newest record, and what its report warns of."""
        self.record = record
        self._sweep_file = to_yaml(record.document)  # every run gets a copy
        self.warnings: list[str] = stored_headline(self.records, record)["warnings"]

    def write(self, trial: Trial, winners: Collection[str], on_front: bool = False) -> str:
        """Brings a trial's run up to date, and returns its id."""
        winner = trial.id in winners
        params = contents.params(self.record, trial)
        results = contents.results(self.record, trial, winner)
        tags = contents.tags(self.records, self.record, trial, winners)
        run = self.held.get(trial.id) or self._only_run(trial, tags)
        if is_deleted(run):
            return run.info.run_id
        if _is_outdated(run, self.record, trial, params, results):
            run = self._replace(trial)
        run_id, old = run.info.run_id, dict(run.data.tags)

        # This goes first, so that whatever gets through of a broken write is known to be there.
        self.tag(run, _claims(self.record, trial, results, old))
        # These go last. A damaged checkpoint cuts a record back, and the epochs done again have their points already.
        logged = int(old.get("jemsweep.epochs", 0))
        tags["jemsweep.epochs"] = tags["jemsweep.curves"] = str(max(logged, len(trial.epochs)))
        tags["jemsweep.results"] = str(len(results))
        tags["jemsweep.data"] = " ".join(self.record.fingerprints)[:5000]
        if not tags.items() <= old.items():
            metrics = [
                *contents.epoch_metrics(self.record, trial, logged),
                *contents.main_curves(trial, int(old.get("jemsweep.curves", 0))),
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
        self.tag(run, tags | self._description(run, trial, winner) | ({FRONT: "true"} if on_front else {}))
        if FRONT in run.data.tags and not on_front:
            self.client.delete_tag(run_id, FRONT)
            del run.data.tags[FRONT]
        return run_id

    def tag(self, run: Run, tags: dict[str, str]) -> None:
        changed = [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key) != value]
        if changed:
            self.client.log_batch(run.info.run_id, tags=changed)
        run.data.tags.update(tags)

    def _only_run(self, trial: Trial, tags: dict[str, str]) -> Run:
        """Makes the trial's run, or finds it. Several are merged into one."""
        found = self._found.pop(trial.id, [])
        if not found:
            return self._create(trial, {key: value for key, value in tags.items() if key.startswith("mlflow.")})
        run, *others = replacing.best_first(found, trial.mlflow_run_id)
        if is_deleted(run) and self.restore:
            self.client.restore_run(run.info.run_id)
            run = self.client.get_run(run.info.run_id)
        if run.data.metrics:
            migrate_run(run.data.tags, self.record.classes, self.record.multilabel)
        for other in others:
            if not is_deleted(other):
                replacing.merge_tags(self.client, other, run, ours=tags)
                replacing.retire(self.client, self.location, other, run)
        self.held[trial.id] = run
        return run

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
        now = contents.description(self.records, self.record, trial, winner, self.warnings)
        if now == run.data.tags.get(notes.OUR_PART, ""):
            return {}
        return notes.rewritten(self.client.get_run(run.info.run_id).data.tags, now)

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
    """Whether the run has lost its files, or holds epochs that were undone, or results or settings that changed."""
    old, held = run.data.tags, run.data.params
    claims = _claims(record, trial, results, old)
    undone = sum(epoch.undone for epoch in trial.epochs[: int(old.get("jemsweep.sent", 0))])
    return (
        replacing.RETIRED in old
        or undone > int(old.get("jemsweep.undone", 0))
        or any(old.get(key) and old[key] != claims[key] for key in FIXED_CLAIMS)
        or any(key.startswith("effective.") and held.get(key, value) != value for key, value in params.items())
    )
