"""A new sweep of one trial, which goes on from another sweep's winner, or from any of its trials."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.driver.jobs import seed_of
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import on_this_machine, reachable_inputs
from orchestrator.records.checkpoints import TRAINING, Checkpoints
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.sweep.create import record_for
from orchestrator.sweep.pilots import trial_named
from search_spaces.changes import only_extends
from search_spaces.documents import flattened
from search_spaces.loading import overridden
from search_spaces.schema import ModelSearch, SweepConfig, SweepFile
from trainables.errors import InputError, suggestion
from trainables.evaluation.objective import score
from trainables.inference.manifest import WEIGHTS
from trainables.settings import Training
from trainables.training.progress import Anchor, Epoch
from trainables.training.requirements import unmet

# The checkpoint's tensors, or its place in the data, mean nothing under another value of these.
FIXED = (
    *("method", "network.", "init", "batch_size", "epoch_steps", "optimizer", "standardize", "energy_head"),
    *("sgld.buffer", "sgld.start", "members", "draws"),
)
FIXED_DATA = ("size", "channels", "fraction", "pixel_range", "fit")  # which the data's fingerprint does not cover
STEERING = ("objective", "require")
ON_OR_OFF = ("average", "momentum")  # which have state only when they are not 0


def continue_training(
    parent: Records,
    model: str | None,
    name: str,
    overrides: Sequence[str],
    trial: str | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> tuple[SweepConfig, Inputs]:
    """Stores the new sweep, stopped at the winner's or the trial's best epoch. One that is there stays as it is."""
    record, records = parent.read_sweep(), Records(parent.store, name)
    best = _chosen(parent, record, model, trial)
    before = record.effective_settings_of(best)
    sweep = _sweep(record, best, before, name, overrides)
    started = records.find_sweep()
    if started and not only_extends(started.sweep, sweep):
        raise InputError(
            f"A different sweep named {name!r} is already in the store. "
            f"Go on with that one by `jemsweep resume {name}`, or give --as another name."
        )
    inputs = on_this_machine(parent, reachable_inputs(parent, sweep), best.model)
    if (inputs.first.fingerprints["data"], inputs.first.classes) != (record.fingerprints["data"], record.classes):
        raise InputError("The images or labels are not the winner's. To train on other data, start from `init`.")
    new = record_for(records, sweep, inputs)
    if not started:
        seed = seed_of(best, sweep.file.seed)
        history = partial(_history, sweep.models[best.model], _stale_metrics(record, new))
        afresh = partial(_fresh_training_state, sweep, inputs, seed, say)
        records.write_trial(_copied(parent, records, best, seed, history, afresh))
        records.write_sweep(replace(new, state="stopped"))
    return sweep, inputs


def _chosen(parent: Records, record: SweepRecord, model: str | None, trial: str | None) -> Trial:
    models = list(record.sweep.models)
    if model and trial:
        raise InputError("Give --model or --trial, not both.")
    name = trial or model or (models[0] if len(models) == 1 else "")
    if not trial and name not in models:
        raise InputError(f"--model must name one of the sweep's models. {suggestion(name, models)}")
    chosen = trial_named(parent, record, name)
    if not chosen.searched:
        raise InputError(
            f"{chosen.id} is a {chosen.kind}, which had validation patients of its own. "
            f"Train {trial_id(chosen.model, chosen.number)} on, which has the same settings."
        )
    if not chosen.best:
        raise InputError(f"{chosen.id} has no usable epoch to go on from. Choose another trial.")
    return chosen


def _sweep(record: SweepRecord, best: Trial, before: Training, name: str, overrides: Sequence[str]) -> SweepConfig:
    old, model = record.sweep.document, best.model
    own = {key: value for key, value in old["models"][model].items() if key in (*STEERING, "resources", "data")}
    search: dict[str, Any] = {"trials": 1, "halving": False}
    for key in STEERING:  # here and in `resources`, the model's own would outrank an override
        is_overridden = any(one.startswith("search") and key in one for one in overrides)
        search[key] = own.pop(key, old["search"][key]) if is_overridden else old["search"][key]
    resources = old["resources"] | own.pop("resources", {})
    models = {model: json.loads(json.dumps(asdict(before))) | own}
    document = old | {"name": name, "search": search, "resources": resources, "models": models}
    sections = {field.name for field in fields(SweepFile)} - {"name", "seed"}
    keyed = [one if one.partition("=")[0].split(".")[0] in sections else f"models.{model}.{one}" for one in overrides]
    sweep = SweepConfig.parse(overridden(document, keyed))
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
        raise InputError(f"The best epoch of {best.id} is {best.best.number}. Ask for more in all, as in epochs=100.")
    return sweep


def _stale_metrics(old: SweepRecord, new: SweepRecord) -> tuple[str, ...]:
    """The beginnings of the names of those metrics that were measured on other OOD sets than the new sweep's."""
    before, after = _steering_sets(old), _steering_sets(new)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return ("val/ood/auroc", *(f"val/ood/{name}/" for name in changed)) if changed else ()


def _steering_sets(record: SweepRecord) -> dict[str, object]:
    """For each OOD set that validation sees, all that decides its pixels."""
    return {
        name: (record.fingerprints[f"ood.{name}"], source.pixel_range, source.blur, source.noise, source.fit)
        for name, source in record.sweep.file.ood.items()
        if source.use == "search"
    }


def _history(model: ModelSearch, stale: tuple[str, ...], epochs: list[Epoch]) -> list[Epoch]:
    """The winner's epochs up to its best, as the new sweep may use them.

    The last is scored under the new objective, if it still has the metrics for that. The others get no score, since
    their weights are not copied, and so they must never be the best.
    """
    history = []
    for epoch in epochs:
        metrics = {name: value for name, value in epoch.metrics.items() if not name.startswith(stale)}
        scored = score(model.objective, metrics) if epoch is epochs[-1] else None
        history.append(replace(epoch, metrics=metrics, score=scored, unmet=unmet(model.require, metrics)))
    return history


def _copied(
    parent: Records,
    records: Records,
    best: Trial,
    seed: int,
    history: Callable[[list[Epoch]], list[Epoch]],
    afresh: Callable[[Path, int], None],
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
        source.fetch(name, WEIGHTS, manifest.hashes[WEIGHTS], Path(folder))
        if source.key(name, TRAINING) in parent.store.keys(source.key(name)):
            source.fetch(name, TRAINING, manifest.hashes[TRAINING], Path(folder))
        else:
            afresh(Path(folder), then.step)
        copy = Checkpoints(records, trial.id).write(f"0-0-{then.work}", Path(folder), progress, {})
    return replace(copy.recorded_in(trial), state="stopped")


def _fresh_training_state(
    sweep: SweepConfig, inputs: Inputs, seed: int, say: Callable[[str], None], folder: Path, steps: int
) -> None:
    """Writes a new optimiser and replay buffer beside the weights in `folder`, which took this many steps."""
    import torch
    from safetensors.torch import load_file, save_file

    from trainables.training.checkpointer import for_safetensors, split_state
    from trainables.training.trainer import Trainer

    say(
        "Warning: a finished sweep keeps only the weights of a trial that did not win. "
        "Training goes on from those, with a new optimiser and, for a JEM, new chains."
    )
    ((name, model),) = sweep.models.items()
    settings = replace(model.space.settings({}), fast=False)
    first_weights = inputs.first_weights(name, settings)
    trainer = Trainer(
        settings,
        inputs.prepared[name].training(model.data.fraction),
        seed=seed,
        device=torch.device("cpu"),
        first_weights=load_file(first_weights) if first_weights else None,
    )
    _, training = split_state(trainer.method.state())
    if settings.average:  # the weights that are trained begin at their own moving average
        training |= {
            f"live.{key}": tensor for key, tensor in load_file(folder / WEIGHTS).items() if f"live.{key}" in training
        }
        training["updates"] = torch.full_like(training["updates"], steps)
    save_file(for_safetensors(training), folder / TRAINING)
