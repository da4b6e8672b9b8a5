"""A sweep's experiment, with its description, tags and saved views."""

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from orchestrator.records.sweep import SweepRecord
from orchestrator.tracking import artifacts, contents, view
from orchestrator.tracking.location import Location
from orchestrator.tracking.notes import NOTE
from trainables.errors import JemsweepError

KIND = {"mlflow.experimentKind": "custom_model_development"}  # it opens on the runs, not on LLM traces


def experiment_of(client: MlflowClient, location: Location, record: SweepRecord) -> Experiment:
    """Makes it if it is missing."""
    name = record.sweep.file.tracking.experiment or record.sweep.name
    artifacts.prepare_folder(location)
    if not (experiment := client.get_experiment_by_name(name)):
        try:
            client.create_experiment(name, None if location.is_server else location.artifact_folder.as_uri(), KIND)
        except MlflowException as error:  # another process may have been quicker
            if not error.error_code.endswith("ALREADY_EXISTS"):
                raise
        experiment = client.get_experiment_by_name(name)
    if not experiment or experiment.lifecycle_stage == "deleted":
        raise JemsweepError(f"The experiment {name!r} was deleted in MLflow. Restore it, or set tracking.experiment.")
    return experiment


def describe(client: MlflowClient, experiment: Experiment, record: SweepRecord) -> None:
    file = record.sweep.file
    tags = {contents.safe_name(key): contents.as_text(value) for key, value in file.tags.items()}
    tags |= view.saved_views(record)
    if file.description:
        tags[NOTE] = file.description
    for key, value in tags.items() - experiment.tags.items():
        client.set_experiment_tag(experiment.experiment_id, key, value)
