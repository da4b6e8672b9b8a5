"""Copies a trial's best weights out of the store, verified, into a folder that stands on its own."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.export.model_card import MODEL_CARD, model_card
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.search import scheduler
from trainables.errors import InputError, JemsweepError, suggestion
from trainables.inference.manifest import MODEL_MANIFEST, WEIGHTS, ModelManifest, read_manifest
from trainables.settings.parsing import to_json
from trainables.training.progress import changes_of


def pull_models(
    records: Records, to: Path, model: str | None = None, trial: str | None = None
) -> dict[Path, ModelManifest]:
    """One model or trial into `to`, or each model into a folder inside it. Nothing is written unless all is whole."""
    record, chosen = records.read_sweep(), None
    if to.exists() and not to.is_dir():
        raise InputError(f"{to} is a file. --to names a folder.")
    while True:
        before, chosen = chosen, _choose(record, records.read_trials(), model, trial)
        try:
            return copy_out(records, record, {to if model or trial else to / one.model: one for one in chosen})
        except DamagedCheckpoint:
            if before and [one.weights for one in before] == [one.weights for one in chosen]:
                raise  # otherwise a running trial had just replaced its best


def _choose(record: SweepRecord, trials: dict[str, Trial], model: str | None, trial: str | None) -> list[Trial]:
    models = list(record.document["models"])
    if model and trial:
        raise InputError("Give --model or --trial, not both.")
    if model and model not in models:
        raise InputError(f"The sweep has no model {model!r}. {suggestion(model, models)}")
    if trial and trial not in trials:
        raise InputError(f"The sweep has no trial {trial!r}. {suggestion(trial, trials)}")
    if trial and trials[trial].best:
        return [trials[trial]]
    wanted = [] if trial else [model] if model else models
    if chosen := [best for name in wanted if (best := scheduler.winner(t for t in trials.values() if t.model == name))]:
        return chosen
    raise JemsweepError(f"{trial or model or 'The sweep'} has no usable epoch, so there is nothing to pull.")


def copy_out(records: Records, record: SweepRecord, trials: dict[Path, Trial]) -> dict[Path, ModelManifest]:
    manifests = {folder: _manifest(records, record, trial) for folder, trial in trials.items()}
    for folder, manifest in manifests.items():
        there = read_manifest(folder) if (folder / MODEL_MANIFEST).exists() else None
        same = there and (there.sweep_id, there.model) == (manifest.sweep_id, manifest.model)
        if not same and (there or (folder / WEIGHTS).exists()):
            raise InputError(f"{folder} already holds another model. Remove it, or pull to another folder.")
    first = next(iter(trials)).absolute()
    nearest = next(path for path in (first, *first.parents) if path.is_dir())  # so that moving in is a rename
    with TemporaryDirectory(prefix=".jemsweep-", dir=nearest) as staging:
        for trial in trials.values():
            assert trial.weights
            (staged := Path(staging, trial.id)).mkdir()
            Checkpoints(records, trial.id).fetch(trial.weights.checkpoint, WEIGHTS, trial.weights.sha256, staged)
        for folder, trial in trials.items():
            folder.mkdir(parents=True, exist_ok=True)
            Path(staging, trial.id, WEIGHTS).replace(folder / WEIGHTS)
            (folder / MODEL_MANIFEST).write_bytes(to_json(manifests[folder]))
            (folder / MODEL_CARD).write_text(model_card(manifests[folder]), encoding="utf-8")
    return manifests


def _manifest(records: Records, record: SweepRecord, trial: Trial) -> ModelManifest:
    sweep, best = record.sweep, trial.best
    assert best
    assert trial.weights
    model, tested = sweep.models[trial.model], trial.tested if scheduler.is_tested(trial, record.fingerprints) else None
    return ModelManifest(
        sweep=sweep.name,
        sweep_id=record.id,
        model=trial.model,
        trial=trial.id,
        epoch=best.number,
        provisional=record.state != "finished",
        stalled=best.stalled,
        settings=asdict(model.space.settings(trial.params).changed(changes_of(trial.restarts))),
        classes=record.classes,
        shape=record.shapes[trial.model],
        sha256=trial.weights.sha256,
        metrics=best.metrics | (tested.metrics if tested else {}),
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
