"""Mends what is damaged in a sweep's records before a driver goes on from them."""

import hashlib
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from orchestrator.migrations.summaries import migrate_line
from orchestrator.records.checkpoints import Checkpoints, DamagedCheckpoint
from orchestrator.records.storage import DamagedRecord, Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import TRIAL_ID, Trial, in_order, parse_id, trial_id
from orchestrator.search import scheduler

Say = Callable[[str], None]


def recovered(
    records: Records, record: SweepRecord, whole: Mapping[str, Trial], damaged: Collection[str], say: Say
) -> tuple[SweepRecord, dict[str, Trial]]:
    """The record, which names the trials that are lost, and all the trials that are whole or could be rebuilt."""
    lines = {line["id"]: line for line in records.last_summary().get("trials", [])}
    trained = {name for name, line in lines.items() if line["epoch"]}
    gone = sorted({*damaged, *trained, *record.lost, *record.winners.values()} - whole.keys())
    trials = dict(whole)
    for name in gone:  # a trial sorts before its repeats and folds, which need it
        address = records.store.address(records.trial_key(name))
        if name in lines and (trial := _rebuilt(records, lines[name], trials)):
            say(f"Warning: {address} was missing or damaged, and is rebuilt from the trial's checkpoints.")
            trials[name] = trial
        else:
            say(f"Warning: {address} is missing or damaged, and cannot be rebuilt. The sweep goes on without it.")
    lost = tuple(name for name in gone if name not in trials)
    return replace(record, lost=lost), {trial.id: trial for trial in in_order(trials.values())}


def refuse_lost_winner(records: Records, record: SweepRecord) -> None:
    for model, name in record.winners.items():
        if name in record.lost:
            raise DamagedRecord(
                f"{name} is the winner of {model}, but {records.store.address(records.trial_key(name))} is missing or "
                "damaged, and cannot be rebuilt. Put its folder back from a backup, or take the best of the other "
                f"trials with `jemsweep finish {records.name} --winner auto`."
            )


def refuse_orphans(records: Records) -> None:
    """Refuses to begin a sweep over the trials of one whose record is gone, since their settings may be others."""
    if any(map(TRIAL_ID.fullmatch, records.store.folders(records.key("trials")))):
        raise DamagedRecord(
            f"{records.store.address(records.key('sweep.json'))} is missing, but there are trials beside it. "
            "Put it back from a backup, remove its folder, or start a new sweep with name=ANOTHER."
        )


def has_lost_its_test(records: Records, record: SweepRecord, trial: Trial) -> bool:
    """Whether a test that still holds has left files that are now missing or damaged."""
    tested = trial.tested
    if not tested or not scheduler.is_tested(trial, record.fingerprints):
        return False
    if tested.fitted:
        fitted = records.store.read(records.fitted_key(trial.id, tested.key)) or b""
        if hashlib.sha256(fitted).hexdigest() != tested.fitted:
            return True
    return not _is_whole_archive(records, records.predictions_key(trial.id, tested.key))


def has_lost_its_baselines(records: Records, record: SweepRecord) -> bool:
    return record.baselines is not None and not _is_whole_archive(records, records.baselines_key(record.baselines))


def _is_whole_archive(records: Records, key: str) -> bool:
    stored = records.store.read(key) or b""
    try:
        return ZipFile(BytesIO(stored)).testzip() is None
    except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        return False


def _rebuilt(records: Records, line: dict[str, Any], trials: Mapping[str, Trial]) -> Trial | None:
    """From its line in the summary, which has its settings, and its newest checkpoint, which has its history."""
    model, number, repeat, fold = parse_id(line["id"])
    original = trials.get(trial_id(model, number))
    if (repeat or fold) and not original:
        return None
    migrate_line(line)
    trial = Trial(
        model=model,
        number=number,
        repeat=repeat,
        fold=fold,
        params=line["params"],
        given=line["given"],
        revision=line["revision"],
        settings_revision=original.settings_revision if original else line["revision"],
        tests=int(any(name.startswith("test/") for name in line["metrics"])),
        mlflow_run_id=line["mlflow_run_id"],
    )
    checkpoints = Checkpoints(records, trial.id)
    for name in checkpoints.names():
        with suppress(DamagedCheckpoint):
            trial = checkpoints.manifest(name).recorded_in(trial)
            break
    if line["epoch"] and not trial.work:
        return None
    if line["state"] in ("pending", "running"):
        return trial
    given_up = line["state"] == "stopped" and line["reason"] is not None
    return replace(trial, state=line["state"], reason=line["reason"], given_up=given_up)
