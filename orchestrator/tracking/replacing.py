"""Moving to a new run, since MLflow can delete neither a metric nor a parameter, and removing an old or second one."""

from collections.abc import Collection
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from orchestrator.tracking import artifacts, notes
from orchestrator.tracking.contents import CURVES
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
    *("test/", "external/", "hidden/", CURVES),
)
OUR_ARTIFACTS = {"samples", "tables", "report.html", "sweep.yaml"}
NAME = "mlflow.runName"
RETIRED = "jemsweep.retired"  # the tag of a run that jemsweep has begun to delete


def best_first(runs: list[Run], recorded: str | None) -> list[Run]:
    """A trial's runs, beginning with the one to keep. `recorded` is the id in the trial's record."""
    replaced = {run.data.tags.get("jemsweep.replaces") for run in runs}

    def flaws(run: Run) -> tuple[bool | str, ...]:
        tags, run_id = run.data.tags, run.info.run_id
        is_deleted, is_given_up = run.info.lifecycle_stage == "deleted", RETIRED in tags or run_id in replaced
        return is_deleted, is_given_up, "registered" not in tags, run_id != recorded, run_id

    return sorted(runs, key=flaws)


def lasting_tags(run: Run) -> dict[str, str]:
    """The tags that a run's successor begins with, among them a user's own tags, notes and name for it."""
    tags = run.data.tags
    lasting = {key: tags[key] for key in tags.keys() - OUR_TAGS if not key.startswith(OUR_TAG_GROUPS)}
    return lasting | {"jemsweep.replaces": run.info.run_id, notes.OUR_PART: tags.get(notes.OUR_PART, "")}


def merge_tags(client: MlflowClient, old: Run, new: Run, ours: Collection[str]) -> None:
    """Gives a run the tags, the notes and the name that a user has typed on another run of its trial."""
    held, trial = new.data.tags, new.data.tags["trial"]
    typed = {key: value for key, value in lasting_tags(old).items() if key not in ours}
    typed = {key: value for key, value in typed.items() if not key.startswith(("mlflow.", *OUR_TAG_GROUPS))}
    tags = _beside(held, typed, old)
    tags |= notes.rewritten(held, held.get(notes.OUR_PART, ""), notes.users_part(old.data.tags))
    if (name := old.data.tags.get(NAME, trial)) not in (trial, held.get(NAME)):
        tags[NAME if held.get(NAME) == trial else f"name.{old.info.run_id[:8]}"] = name
    client.log_batch(new.info.run_id, tags=[RunTag(key, value) for key, value in tags.items()])
    held.update(tags)


def _beside(held: dict[str, str], added: dict[str, str], old: Run) -> dict[str, str]:
    """Where a key has another value already, the added one gets the beginning of its run's id after the key."""
    return {
        key if held.get(key, value) == value else f"{key[:240]}.{old.info.run_id[:8]}": value
        for key, value in added.items()
    }


def retire(client: MlflowClient, location: Location, old: Run, new: Run) -> None:
    """Deletes a run, once its successor has its proposed parameters and a user's own metrics and files."""
    old_id, new_id = old.info.run_id, new.info.run_id
    params = {key: value for key, value in old.data.params.items() if not key.startswith("effective.")}
    params = _beside(new.data.params, params, old)
    names = [name for name in old.data.metrics.keys() - OUR_METRICS if not name.startswith(OUR_METRIC_GROUPS)]
    points = [point for name in names for point in client.get_metric_history(old_id, name)]
    client.log_batch(new_id, points, [Param(key, value) for key, value in params.items()])
    new.data.params.update(params)
    taken = {artifact.path for artifact in client.list_artifacts(new_id)}
    for artifact in client.list_artifacts(old_id):
        if artifact.path not in OUR_ARTIFACTS:
            with TemporaryDirectory() as folder:
                client.download_artifacts(old_id, artifact.path, folder)
                client.log_artifacts(new_id, folder, old_id[:8] if artifact.path in taken else None)
    delete_run(client, location, old)


def delete_run(client: MlflowClient, location: Location, run: Run) -> bool:
    """Deletes a run, and its model unless that is registered. False if MLflow's storage keeps files of theirs."""
    run_id, is_active = run.info.run_id, run.info.lifecycle_stage != "deleted"
    if is_active:
        client.set_tag(run_id, RETIRED, "true")
    removed = [delete_models(client, location, run), artifacts.remove(location, run_id, run.info.artifact_uri)]
    if is_active:
        client.delete_run(run_id)
    return all(removed)


def delete_models(client: MlflowClient, location: Location, run: Run, but: str | None = None) -> bool:
    """Likewise, for its models alone. `but` is the address of one to keep."""
    models = [model for model in models_of(client, run) if model.model_uri != but]
    if not models or _may_be_registered(client, run):
        return True
    removed = [artifacts.remove(location, model.model_id, model.artifact_location) for model in models]
    for model in models:
        client.delete_logged_model(model.model_id)
    return all(removed)


def models_of(client: MlflowClient, run: Run) -> list[LoggedModel]:
    """Those that jemsweep has logged for it, whole or not."""
    found = client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'")
    return [model for model in found if {"sweep", "trial"} <= model.tags.keys()]


def _may_be_registered(client: MlflowClient, run: Run) -> bool:
    if "registered" in run.data.tags:
        return True
    try:
        return bool(client.search_model_versions(f"run_id = '{run.info.run_id}'"))  # by hand
    except MlflowException:  # Unity Catalog cannot search by run
        return True
