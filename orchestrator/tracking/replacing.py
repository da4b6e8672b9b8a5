"""Moving to a new run, since MLflow can delete neither a metric nor a parameter, and removing an old one."""

from contextlib import suppress
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Param, Run
from mlflow.exceptions import MlflowException

from orchestrator.tracking import artifacts
from orchestrator.tracking.location import Location

# What jemsweep writes. Anything else in a run is a user's own.
OUR_TAGS = {
    *("model_uri", "registered", "state", "reason", "restarts"),
    *("unsteered_ood", "seen_ood", "chosen", "meets_require", "positive"),
}
OUR_TAG_GROUPS = ("jemsweep.", "restart.")
OUR_METRICS = {"epoch", "objective", "restarts", "lr", "seconds"}
OUR_METRIC_GROUPS = (
    *("train/", "sampler/", "val/", "best/", "undone/", "rescue/", "gpu/"),
    *("test/", "external/", "hidden/"),
)
OUR_ARTIFACTS = {"samples", "tables", "report.html", "sweep.yaml"}


def lasting_tags(run: Run) -> dict[str, str]:
    """The tags that a run's successor begins with, among them a user's own tags, notes and name for it."""
    tags = run.data.tags
    lasting = {key: tags[key] for key in tags.keys() - OUR_TAGS if not key.startswith(OUR_TAG_GROUPS)}
    return lasting | {"jemsweep.replaces": run.info.run_id, "jemsweep.note": tags.get("jemsweep.note", "")}


def retire(client: MlflowClient, location: Location, old: Run, new: Run) -> None:
    """Deletes a run, once its successor has its proposed parameters and all that a user has added to it."""
    old_id, new_id = old.info.run_id, new.info.run_id
    params = {key: value for key, value in old.data.params.items() if not key.startswith("effective.")}
    names = [name for name in old.data.metrics.keys() - OUR_METRICS if not name.startswith(OUR_METRIC_GROUPS)]
    points = [point for name in names for point in client.get_metric_history(old_id, name)]
    client.log_batch(new_id, points, [Param(key, value) for key, value in params.items()])
    new.data.params.update(params)
    for artifact in client.list_artifacts(old_id):
        if artifact.path not in OUR_ARTIFACTS:
            with TemporaryDirectory() as folder:
                client.download_artifacts(old_id, artifact.path, folder)
                client.log_artifacts(new_id, folder)
    delete_run(client, location, old)


def delete_run(client: MlflowClient, location: Location, run: Run) -> bool:
    """Deletes a run, and its model unless that is registered. False if MLflow's storage keeps files of theirs."""
    removed = [delete_model(client, location, run), artifacts.remove(location, run.info.run_id, run.info.artifact_uri)]
    if run.info.lifecycle_stage != "deleted":
        client.delete_run(run.info.run_id)
    return all(removed)


def delete_model(client: MlflowClient, location: Location, run: Run) -> bool:
    """Likewise, for its model alone."""
    model, removed = run.data.tags.get("model_uri", "").removeprefix("models:/"), True
    if model and not _may_be_registered(client, run):
        with suppress(MlflowException):  # an earlier try, or a user, has deleted it
            removed = artifacts.remove(location, model, client.get_logged_model(model).artifact_location)
            client.delete_logged_model(model)
    return removed


def _may_be_registered(client: MlflowClient, run: Run) -> bool:
    if "registered" in run.data.tags:
        return True
    try:
        return bool(client.search_model_versions(f"run_id = '{run.info.run_id}'"))  # by hand
    except MlflowException:  # Unity Catalog cannot search by run
        return True
