"""Copies a trial's best weights out of the store, verified, into a folder that stands on its own."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.export.model_card import MODEL_CARD, model_card
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.search import scheduler
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.evaluation.metric_names import with_unsteered
from trainables.inference.manifest import MODEL_MANIFEST, WEIGHTS, ModelManifest, read_manifest
from trainables.settings.parsing import to_json
from trainables.training.progress import changes_of


def pull_models(
    records: Records, to: Path, model: str | None = None, trial: str | None = None
) -> dict[Path, ModelManifest]:
    """One model or trial into `to`, or each model into a folder inside it. Nothing is written unless all is whole."""
    record = records.read_sweep()
    if to.exists() and not to.is_dir():
        raise InputError(f"{to} is a file. --to names a folder.")

    failed_weights = None
    while True:
        chosen = _choose(record, records.read_trials(), model, trial)
        try:
            return copy_out(records, record, {to if model or trial else to / one.model: one for one in chosen})
        except DamagedCheckpoint:
            # A running trial may just have replaced its best weights, so only the same ones failing twice is damage.
            weights = [one.weights for one in chosen]
            if weights == failed_weights:
                raise
            failed_weights = weights


def copy_out(records: Records, record: SweepRecord, trials: dict[Path, Trial]) -> dict[Path, ModelManifest]:
    """Writes each trial's model into its folder."""
    manifests = {folder: _manifest(records, record, trial) for folder, trial in trials.items()}
    for folder, manifest in manifests.items():
        _refuse_another_model(folder, manifest)

    first = next(iter(trials)).absolute()
    nearest = next(path for path in (first, *first.parents) if path.is_dir())  # so that moving in is a rename
    with TemporaryDirectory(prefix=".jemsweep-", dir=nearest) as staging:
        for trial in trials.values():
            assert trial.weights
            staged = Path(staging, trial.id)
            staged.mkdir()
            Checkpoints(records, trial.id).fetch(trial.weights.checkpoint, WEIGHTS, trial.weights.sha256, staged)
        for folder, trial in trials.items():
            folder.mkdir(parents=True, exist_ok=True)
            Path(staging, trial.id, WEIGHTS).replace(folder / WEIGHTS)
            (folder / MODEL_MANIFEST).write_bytes(to_json(manifests[folder]))
            (folder / MODEL_CARD).write_text(model_card(manifests[folder]), encoding="utf-8")
    return manifests


def _choose(record: SweepRecord, trials: dict[str, Trial], model: str | None, trial: str | None) -> list[Trial]:
    models = list(record.document["models"])
    if model and trial:
        raise InputError("Give --model or --trial, not both.")
    if model and model not in models:
        raise InputError(f"The sweep has no model {model!r}. {suggestion(model, models)}")
    if trial and trial not in trials:
        raise InputError(f"The sweep has no trial {trial!r}. {suggestion(trial, trials)}")

    if trial:
        candidates: list[Trial | None] = [trials[trial]]
    else:
        wanted = [model] if model else models
        candidates = [scheduler.winner(one for one in trials.values() if one.model == name) for name in wanted]
    chosen = [one for one in candidates if one and one.best]
    if not chosen:
        raise JemsweepError(f"{trial or model or 'The sweep'} has no usable epoch, so there is nothing to pull.")
    return chosen


def _refuse_another_model(folder: Path, manifest: ModelManifest) -> None:
    """Only an earlier pull of the same sweep and model may be overwritten."""
    if (folder / MODEL_MANIFEST).exists():
        earlier = read_manifest(folder)
        is_another = (earlier.sweep_id, earlier.model) != (manifest.sweep_id, manifest.model)
    else:
        is_another = (folder / WEIGHTS).exists()
    if is_another:
        raise InputError(f"{folder} already holds another model. Remove it, or pull to another folder.")


def _manifest(records: Records, record: SweepRecord, trial: Trial) -> ModelManifest:
    assert trial.best
    assert trial.weights
    sweep = record.sweep
    model = sweep.models[trial.model]
    tested = trial.tested if scheduler.is_tested(trial, record.fingerprints) else None
    metrics = trial.best.metrics | (tested.metrics if tested else {})
    unsteered = [name for name, source in sweep.file.ood.items() if source.use == "test"]
    return ModelManifest(
        sweep=sweep.name,
        sweep_id=record.id,
        model=trial.model,
        trial=trial.id,
        epoch=trial.best.number,
        provisional=record.state != "finished",
        stalled=trial.best.stalled,
        settings=asdict(model.space.settings(trial.params).changed(changes_of(trial.restarts))),
        classes=record.classes,
        shape=record.shapes[trial.model],
        preprocessing=record.preprocessing.get(trial.model),
        sha256=trial.weights.sha256,
        metrics=with_unsteered(metrics, unsteered),
        intervals=tested.intervals if tested else {},
        review=Checkpoints(records, trial.id).manifest(trial.weights.checkpoint).progress.review,
        reviewed=tested.reviewed if tested else {},
        data=model.data,
        ood=sweep.file.ood,
        seed=sweep.file.seed,
        fingerprints=record.fingerprints,
        repeat=trial.repeat,
        store=records.store.address(),
    )
