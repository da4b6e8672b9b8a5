"""Copies a trial's best weights out of the store, verified, into a folder that stands on its own."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.export.folder import move_in, one_at_a_time, replaced_by, staging_for
from orchestrator.export.selection import Selection
from orchestrator.inputs.backbones import add_backbone
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.lease import begun_sweep
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Tested, Trial
from orchestrator.search import scheduler
from trainables.errors import InputError
from trainables.inference.manifest import FITTED, WEIGHTS, Member, ModelManifest, sha256_of

log = logging.getLogger(__name__)

AddTable = Callable[[Path, ModelManifest], ModelManifest]  # writes `table.json.gz` into a folder, if it can
Fit = Callable[[Path, ModelManifest], None]  # writes `fitted.safetensors` into a folder that has the weights, if it can


class Pulled(NamedTuple):
    """A model that has been written, and the one that its folder held before."""

    manifest: ModelManifest
    replaced: ModelManifest | None


def pull_models(
    records: Records,
    to: Path,
    model: str | None = None,
    trial: str | None = None,
    by: str | None = None,
    ensemble: bool = False,
    allow_code: bool = False,
    fit: bool = True,
) -> dict[Path, Pulled]:
    """One model or trial into `to`, or each model into a folder inside it. Nothing is written unless all is whole.

    With `fit`, a trial for which the sweep has fitted no detectors and no calibration gets them now.
    """
    choice, record = Selection(model, trial, by, ensemble), begun_sweep(records)
    if to.exists() and not to.is_dir():
        raise InputError(f"{to} is a file. --to names a folder.")

    from orchestrator.export.model_table import with_table  # here, since `copy_out` needs no pandas

    add_table, failed_weights = partial(with_table, records, record, reads_data=fit), None
    while True:
        record = records.read_again(record)
        chosen = {to if model or trial else to / members[0].model: members for members in choice.among(records, record)}
        try:
            return _write(records, record, chosen, add_table, partial(_fit, record, allow_code) if fit else None)
        except DamagedCheckpoint:
            # A running trial may just have replaced its best weights, so only the same ones failing twice is damage.
            weights = [member.weights for members in chosen.values() for member in members]
            if weights == failed_weights:
                raise
            failed_weights = weights


def copy_out(records: Records, record: SweepRecord, trials: dict[Path, Trial]) -> dict[Path, ModelManifest]:
    """Writes each trial's model into its folder, as the store has it, and without its table of images and labels."""
    written = _write(records, record, {folder: [trial] for folder, trial in trials.items()}, add_table=None, fit=None)
    return {folder: pulled.manifest for folder, pulled in written.items()}


def _write(
    records: Records, record: SweepRecord, chosen: dict[Path, list[Trial]], add_table: AddTable | None, fit: Fit | None
) -> dict[Path, Pulled]:
    manifests = {folder: _manifest(records, record, members) for folder, members in chosen.items()}
    earlier = {folder: replaced_by(manifest, folder) for folder, manifest in manifests.items()}

    with staging_for(next(iter(chosen))) as staging:
        for folder, members in chosen.items():
            staged = staging / members[0].id
            staged.mkdir()
            manifest = manifests[folder] = add_table(staged, manifests[folder]) if add_table else manifests[folder]
            _fetch_weights(records, members, staged)
            if not _fetch_fitted(records, record, members, staged) and fit:
                fit(staged, manifest)
            if (staged / FITTED).exists():
                manifests[folder] = manifest.with_fitted(staged / FITTED)
            if bool(manifests[folder].fitted) != ("test/foreign" in manifest.reviewed):  # the shares of another rule
                manifests[folder] = replace(manifests[folder], reviewed={})
        records.read_again(record)
        for folder, members in chosen.items():
            with one_at_a_time(folder):
                earlier[folder] = replaced_by(manifests[folder], folder)  # another pull may have filled it meanwhile
                move_in(staging / members[0].id, folder, manifests[folder], earlier[folder])
    return {folder: Pulled(manifests[folder], earlier[folder]) for folder in chosen}


def _fetch_weights(records: Records, members: list[Trial], staged: Path) -> None:
    for number, trial in reversed(list(enumerate(members, 1))):  # each arrives under the name that the first keeps
        assert trial.weights
        file = Checkpoints(records, trial.id).fetch(trial.weights.checkpoint, WEIGHTS, trial.weights.sha256, staged)
        file.replace(staged / _file_of(number))
    add_backbone(records, staged / WEIGHTS)


def _file_of(member: int) -> str:
    return WEIGHTS if member == 1 else f"member-{member}.safetensors"


def _fetch_fitted(records: Records, record: SweepRecord, members: list[Trial], staged: Path) -> bool:
    """What its test job has fitted, if it has had one."""
    tested = _tested(record, members)
    if not tested or not tested.fitted:
        return False
    key, file = records.fitted_key(members[0].id, tested.key), staged / FITTED
    if records.store.download(key, file) and sha256_of(file) == tested.fitted:
        return True
    file.unlink(missing_ok=True)
    log.warning("%s is missing, cut off or altered.", records.store.address(key))
    return False


def _fit(record: SweepRecord, allow_code: bool, staged: Path, manifest: ModelManifest) -> None:
    from orchestrator.export.fitting import fit_pulled  # here, since a tested winner is pulled without torch

    fit_pulled(staged, manifest, record.sweep.file, allow_code)


def _tested(record: SweepRecord, members: list[Trial]) -> Tested | None:
    """No ensemble has been tested, and a fold only on its validation part."""
    trial = members[0]
    holds = len(members) == 1 and not trial.fold and scheduler.is_tested(trial, record.fingerprints)
    return trial.tested if holds else None


def _manifest(records: Records, record: SweepRecord, members: list[Trial]) -> ModelManifest:
    trial, file, tested = members[0], record.sweep.file, _tested(record, members)
    assert trial.best
    assert trial.weights
    metrics = trial.best.metrics | (tested.metrics if tested else {})
    manifest = ModelManifest(
        sweep=record.sweep.name,
        sweep_id=record.id,
        model=trial.model,
        trial=trial.id,
        epoch=trial.best.number,
        provisional=record.state != "finished",
        stalled=any(member.best.stalled for member in members if member.best),
        settings=asdict(record.effective_settings_of(trial)),
        recipe=trial.params.get("recipe"),
        classes=record.classes,
        multilabel=record.multilabel,
        shape=record.shapes[trial.model],
        preprocessing=record.preprocessing[trial.model],
        reading=record.reading,
        sha256=trial.weights.sha256,
        metrics=metrics,
        intervals=tested.intervals if tested else {},
        review=Checkpoints(records, trial.id).manifest(trial.weights.checkpoint).progress.review,
        reviewed=tested.reviewed if tested else {},
        shortcuts=record.overview.get("shortcuts", {}),
        data=record.trained_under(trial).data.with_group(file.search.fold_by),
        ood=file.ood,
        seed=file.seed,
        fingerprints=record.fingerprints,
        code=record.code_of(trial),
        repeat=trial.repeat,
        fold=trial.fold,
        folds=file.search.folds,
        fold_by=file.search.fold_by,
        robust=record.sweep.robust,
        store=records.store.address(),
    )
    if len(members) == 1:
        return manifest
    described = tuple(
        Member(trial=one.id, file=_file_of(number), sha256=one.weights.sha256, repeat=one.repeat, fold=one.fold)
        for number, one in enumerate(members, 1)
        if one.weights
    )
    return replace(manifest, members=described, metrics={})
