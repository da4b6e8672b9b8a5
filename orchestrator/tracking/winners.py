"""What a winner's run gets once the sweep has finished: the report, and the model itself."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

import trainables
from orchestrator.export.pull import copy_out
from orchestrator.export.withholding import withhold_features
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.report.document import for_a_sandbox
from orchestrator.report.page import write_report
from orchestrator.tracking import artifacts, contents, notes, replacing
from orchestrator.tracking.location import uploading
from orchestrator.tracking.runs import Runs, is_deleted
from trainables.inference.manifest import ModelManifest
from trainables.inference.serving import PARAMS, output_columns

# What `trainables` needs to predict. It travels with the model, which therefore needs no jemsweep installed.
REQUIREMENTS = (
    *("torch", "torchvision", "numpy", "pandas", "pillow", "pydicom", "python-gdcm", "safetensors", "pydantic"),
    *("filelock", "platformdirs", "rich", "mlflow", "imagecodecs", "tifffile", "psutil"),
)
FOR_BACKBONES = ("timm", "transformers")
LACKS = "jemsweep.lacks"  # the tag that says what a model was logged without


def attach(runs: Runs, trial: Trial) -> None:
    """Each part once: a tag says that it is there."""
    record, run = runs.record, runs.held[trial.id]
    tracking, tags = record.sweep.file.tracking, run.data.tags
    if record.state != "finished" or is_deleted(run) or not trial.tested:
        return
    images = runs.location.is_private if tracking.images is None else tracking.images
    report = f"{record.report} {images}"
    if record.report and tags.get("jemsweep.report") != report:
        _log_report(runs, run.info.run_id, images)
        artifacts.keep_private(runs.location, run.info.artifact_uri)
        runs.tag(run, {"jemsweep.report": report})
    features = runs.location.is_private if tracking.features is None else tracking.features
    is_outdated = tracking.features is not None and tags.get("jemsweep.features", "True") != str(features)
    models = {model.model_uri: model for model in replacing.models_of(runs.client, run)}
    model = models.get(tags.get("model_uri", ""))
    if "model_uri" not in tags or is_outdated or (runs.restore and not model):
        model = _log_model(runs, run.info.run_id, trial, features)
        unregistered = {"registered": ""} if "registered" in tags else {}  # the registry has only the earlier model
        runs.tag(run, {"model_uri": model.model_uri, "jemsweep.features": str(features)} | unregistered)
    if not model:  # a user has deleted it
        return
    replacing.delete_models(runs.client, runs.location, run, but=model.model_uri)
    _describe(runs, trial, model)
    if tracking.register:
        name = f"{record.sweep.name if tracking.register is True else tracking.register}-{trial.model}"
        registered = f"models:/{name}@{tracking.alias}"
        is_missing = runs.restore and not _versions(runs, name, model)
        if is_missing or tags.get("registered") != registered:
            _register(runs, model, name, tracking.alias)
            runs.tag(run, {"registered": registered})


def _log_report(runs: Runs, run: str, images: bool) -> None:
    """With its tables as files, since MLflow's preview of the page allows no download."""
    records = runs.records
    with TemporaryDirectory() as folder:
        page, tables = Path(folder, "report.html"), Path(folder, "tables")
        tables.mkdir()
        if not runs.record.report_is_outdated and records.store.download(records.report_key(images), page):
            for key in records.store.keys(records.key("report")):
                if key.endswith(".csv") and key == records.key("report", Path(key).name):
                    records.store.download(key, tables / Path(key).name)
        else:  # it is outdated, or the sweep was copied without it
            write_report(records, page, tables, images)
        page.write_bytes(for_a_sandbox(page.read_bytes()))
        with uploading(Path(folder)):
            runs.client.log_artifacts(run, folder)


def _log_model(runs: Runs, run: str, trial: Trial, features: bool) -> LoggedModel:
    client, record = runs.client, runs.record
    with TemporaryDirectory() as folder:
        pulled, saved = Path(folder, "pulled"), Path(folder, "model")
        manifest = copy_out(runs.records, record, {pulled: trial})[pulled]
        manifest, lacks = (manifest, "") if features else withhold_features(pulled, manifest)
        mlflow.pyfunc.save_model(
            saved,
            loader_module="trainables.inference.serving",
            data_path=str(pulled),
            code_paths=[str(Path(trainables.__file__).parent)],
            signature=_signature(manifest),
            pip_requirements=_requirements(record, trial),
            metadata={"lacks": lacks} if lacks else None,
        )
        tags = {"sweep": record.sweep.name, "trial": trial.id} | contents.shortcut_tags(record)
        tags |= {LACKS: lacks} if lacks else {}
        model = client.create_logged_model(runs.experiment, trial.model, run, tags, contents.params(record, trial))
        with uploading(saved):
            client.log_model_artifacts(model.model_id, str(saved))
    artifacts.keep_private(runs.location, model.artifact_location)
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run, [LoggedModelOutput(model.model_id, manifest.epoch)])
    client.log_batch(run, contents.results(record, trial, winner=True, model_id=model.model_id))
    return model


def _describe(runs: Runs, trial: Trial, model: LoggedModel) -> None:
    """The model's page says what its run's does, and what the model lacks."""
    of_run = contents.description(runs.records, runs.record, trial, True, runs.warnings)
    now = f"{of_run}\n\n{model.tags.get(LACKS, '')}".strip()
    if now != model.tags.get(notes.OUR_PART):
        runs.client.set_logged_model_tags(model.model_id, notes.rewritten(model.tags, now))


def _requirements(record: SweepRecord, trial: Trial) -> list[str]:
    """At the versions that are installed here. A machine that only syncs may lack those for backbones."""
    pinned = []
    for name in (*REQUIREMENTS, *(FOR_BACKBONES if record.settings_of(trial).network.is_backbone else ())):
        try:
            pinned.append(f"{name}=={version(name).partition('+')[0]}")
        except PackageNotFoundError:
            pinned.append(name)
    return pinned


def _signature(manifest: ModelManifest) -> ModelSignature:
    outputs = [ColSpec(kind, name) for name, kind in output_columns(manifest).items()]
    params = [ParamSpec(name, kind, default) for name, (kind, default) in PARAMS.items()]
    return ModelSignature(Schema([ColSpec("binary", "image")]), Schema(list(outputs)), ParamSchema(params))


def _register(runs: Runs, model: LoggedModel, name: str, alias: str) -> None:
    client = runs.client
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if not error.error_code.endswith("ALREADY_EXISTS"):
            raise
    if not (versions := _versions(runs, name, model)):
        # A database would look a `models:/` address up in the process's default MLflow, and not in itself.
        source = model.model_uri if runs.location.is_server else model.artifact_location
        versions = [client.create_model_version(name, source, model.source_run_id, model_id=model.model_id)]
    client.set_registered_model_alias(name, alias, versions[0].version)


def _versions(runs: Runs, name: str, model: LoggedModel) -> list[ModelVersion]:
    """Those of a registered model that are this logged one. Unity Catalog can search by name alone."""
    versions = runs.client.search_model_versions(f"name = '{name}'")
    return [one for one in versions if model.model_id in f"{one.model_id} {one.source}"]
