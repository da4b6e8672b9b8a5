"""A new sweep of one trial, which goes on from another sweep's winner."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.driver.jobs import seed_of
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import on_this_machine, reachable_inputs
from orchestrator.records.checkpoints import TRAINING, Checkpoints, DamagedCheckpoint
from orchestrator.records.sweep import Records, SweepRecord, Trial
from orchestrator.search import ranking
from orchestrator.sweep.create import record_for
from search_spaces.documents import flattened
from search_spaces.loading import overridden
from search_spaces.schema import Sweep, SweepFile
from trainables.errors import InputError, suggestion
from trainables.evaluation.objective import Objective, score
from trainables.inference.manifest import WEIGHTS
from trainables.settings import Training
from trainables.training.progress import Anchor, Epoch

# The checkpoint's tensors, or its place in the data, mean nothing under another value of these.
FIXED = (
    *("method", "network.", "init", "batch_size", "epoch_steps", "optimizer", "standardize", "energy_head"),
    *("sgld.buffer", "sgld.start", "members", "draws"),
)
FIXED_DATA = ("size", "channels", "fraction", "pixel_range")  # which the data's fingerprint does not cover
ON_OR_OFF = ("average", "momentum")  # which have state only when they are not 0


def continue_training(parent: Records, model: str | None, name: str, overrides: Sequence[str]) -> tuple[Sweep, Inputs]:
    """Stores the new sweep, stopped at the winner's best epoch. If it is there already, it is left as it stands."""
    record, records = parent.read_sweep(), Records(parent.store, name)
    best = _winner(parent, record, model)
    before = record.effective_settings_of(best)
    sweep = _sweep(record, best, before, name, overrides)
    inputs = on_this_machine(parent, reachable_inputs(parent, sweep), best.model)
    if (inputs.first.fingerprints["data"], inputs.first.classes) != (record.fingerprints["data"], record.classes):
        raise InputError("The images or labels are not the winner's. To train on other data, start from `init`.")
    new = record_for(records, sweep, inputs)
    if not records.find_sweep():
        history = partial(_history, sweep.models[best.model].objective, _stale_metrics(record, new))
        records.write_trial(_copied(parent, records, best, seed_of(best, sweep.file.seed), history))
        records.write_sweep(replace(new, state="stopped"))
    return sweep, inputs


def _winner(parent: Records, record: SweepRecord, model: str | None) -> Trial:
    models = list(record.sweep.models)
    model = model or (models[0] if len(models) == 1 else "")
    if model not in models:
        raise InputError(f"--model must name one of the sweep's models. {suggestion(model, models)}")
    best = ranking.winners(record, parent.read_trials().values()).get(model)
    if not best:
        raise InputError(f"{model} has no winner yet. Let the sweep run, or end it with `jemsweep finish`.")
    return best


def _sweep(record: SweepRecord, best: Trial, before: Training, name: str, overrides: Sequence[str]) -> Sweep:
    old, model = record.sweep.document, best.model
    own = {key: old["models"][model][key] for key in ("objective", "resources", "data") if key in old["models"][model]}
    search = {"trials": 1, "halving": False, "objective": old["search"]["objective"]}
    if any(one.startswith("search") and "objective" in one for one in overrides):
        search["objective"] = own.pop("objective", search["objective"])  # the model's own would outrank the override
    document = old | {"name": name, "search": search, "models": {model: json.loads(json.dumps(asdict(before))) | own}}
    sections = {field.name for field in fields(SweepFile)} - {"name", "seed"}
    keyed = [one if one.partition("=")[0].split(".")[0] in sections else f"models.{model}.{one}" for one in overrides]
    sweep = Sweep.parse(overridden(document, keyed))
    sweep.check_new(record.sweep)

    new = sweep.models.get(model)
    if not new or len(sweep.models) > 1 or new.space.ranges or new.trials > 1:
        raise InputError("train goes on with one trial, so it takes no range and no other model. Try `start_from`.")
    after = new.space.settings({})
    was, now = dict(flattened(asdict(before))), dict(flattened(asdict(after)))
    changed = [key for key in was | now if key.startswith(FIXED) and was.get(key) != now.get(key)]
    changed += [key for key in ON_OR_OFF if bool(was[key]) != bool(now[key])]
    old_data = record.sweep.models[model].data
    changed += [f"data.{key}" for key in FIXED_DATA if old_data.at(key) != new.data.at(key)]
    if changed:
        raise InputError(
            f"{changed[0]} cannot change in the middle of training. Pull the model, and start from `init`."
        )
    assert best.best
    if after.epochs <= best.best.number:
        raise InputError(f"The winner's best epoch is {best.best.number}. Ask for more in all, as in epochs=100.")
    return sweep


def _stale_metrics(old: SweepRecord, new: SweepRecord) -> tuple[str, ...]:
    """The beginnings of the names of those metrics that were measured on other OOD sets than the new sweep's."""
    before, after = _steering_sets(old), _steering_sets(new)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return ("val/ood/auroc", *(f"val/ood/{name}/" for name in changed)) if changed else ()


def _steering_sets(record: SweepRecord) -> dict[str, object]:
    """For each OOD set that validation sees, all that decides its pixels."""
    return {
        name: (record.fingerprints[f"ood.{name}"], source.pixel_range, source.blur, source.noise)
        for name, source in record.sweep.file.ood.items()
        if source.use == "search"
    }


def _history(objective: Objective, stale: tuple[str, ...], epochs: list[Epoch]) -> list[Epoch]:
    """The winner's epochs up to its best, as the new sweep may use them.

    The last is scored under the new objective, if it still has the metrics for that. The others get no score, since
    their weights are not copied, and so they must never be the best.
    """
    history = []
    for epoch in epochs:
        metrics = {name: value for name, value in epoch.metrics.items() if not name.startswith(stale)}
        history.append(
            replace(epoch, metrics=metrics, score=score(objective, metrics) if epoch is epochs[-1] else None)
        )
    return history


def _copied(
    parent: Records, records: Records, best: Trial, seed: int, history: Callable[[list[Epoch]], list[Epoch]]
) -> Trial:
    """Copies the checkpoint of the winner's best epoch into the new sweep, and returns the trial that it begins."""
    assert best.weights
    source, trial = Checkpoints(parent, best.id), Trial(model=best.model, number=0, params={}, seed=seed)
    name = best.weights.checkpoint
    manifest = source.manifest(name)
    then = manifest.progress
    # Its remedies are now plain settings, so the ladder is whole again.
    progress = replace(
        then,
        epochs=history([epoch for epoch in then.epochs if not epoch.undone]),
        restarts=[],
        anchors=[Anchor(then.step, then.work)],
        outcome=None,
    )
    with TemporaryDirectory() as folder:
        try:
            for file in (WEIGHTS, TRAINING):
                source.fetch(name, file, manifest.hashes[file], Path(folder))
        except DamagedCheckpoint as error:
            raise DamagedCheckpoint(
                f"{error} Without its training state, pull the model and start from `init`."
            ) from None
        copy = Checkpoints(records, trial.id).write(f"0-0-{then.work}", Path(folder), progress, {})
    return replace(copy.recorded_in(trial), state="stopped")
