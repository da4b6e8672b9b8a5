"""A new sweep of one trial, which goes on from another sweep's winner, or from any of its trials."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.driver.jobs import seed_of, trial_job
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import on_this_machine, reachable_inputs
from orchestrator.inputs.tables import store_table
from orchestrator.records.checkpoints import TRAINING, Checkpoints
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.search.scheduler import WorkItem
from orchestrator.sweep.create import record_for
from orchestrator.sweep.pilots import trial_named
from orchestrator.worker.protocol import TrialJob
from search_spaces.changes import only_extends
from search_spaces.documents import flattened
from search_spaces.loading import overridden
from search_spaces.ranges import Params
from search_spaces.schema import SweepConfig, SweepFile
from trainables.errors import InputError, suggestion
from trainables.evaluation.objective import score
from trainables.inference.manifest import WEIGHTS
from trainables.settings import Training
from trainables.settings.references import is_reference
from trainables.settings.sources import UNLABELLED
from trainables.training.progress import Anchor, Epoch
from trainables.training.requirements import unmet

Say = Callable[[str], None]

# The checkpoint's tensors, or its place in the data, mean nothing under another value of these.
FIXED = (
    *("method", "network.", "init", "batch_size", "epoch_steps", "optimizer", "standardize", "energy_head"),
    *("sgld.buffer", "sgld.start", "sgld.covariance", "sgld.sampler", "members", "draws", "model", "loop"),
)
OF_CHAINS = ("sgld.chains", "accumulate")  # likewise under a user's sampler, which may keep a tensor of their shape
FIXED_DATA = ("size", "channels", "fraction", "labelled", "pixel_range", "fit")  # which no fingerprint covers
ABOUT_THE_RUN = ("epochs", "patience", "guard.", "scores")  # and not about how one epoch was trained
ON_OR_OFF = ("average", "momentum", "outliers", "sgld.rise_at")  # which have state only when they are on


def continue_training(
    parent: Records, model: str | None, name: str, overrides: Sequence[str], trial: str | None = None, say: Say = print
) -> tuple[SweepConfig, Inputs]:
    """Stores the new sweep, stopped at the winner's or the trial's best epoch. One that is there stays as it is."""
    record, records = parent.read_sweep(), Records(parent.store, name)
    best = _chosen(parent, record, model, trial)
    sweep = _new_sweep(record, best, name, overrides)
    _refuse_other_training(record, best, sweep)
    started = records.find_sweep()
    if started and not only_extends(started.sweep, sweep):
        raise InputError(
            f"A different sweep named {name!r} is already in the store. "
            f"Go on with that one by `jemsweep resume {name}`, or give --as another name."
        )
    inputs = on_this_machine(parent, reachable_inputs(parent, sweep), best.model)
    is_changed = any(inputs.first.fingerprints.get(key) != record.fingerprints.get(key) for key in ("data", UNLABELLED))
    if is_changed or inputs.first.classes != record.classes:
        raise InputError("The images or labels are not the winner's. To train on other data, start from `init`.")
    new = record_for(records, sweep, inputs)
    if not started:
        records.write_trial(_copied(parent, record, best, records, new, inputs, say))
        store_table(records, inputs.first)
        records.write_sweep(replace(new, state="stopped"))
    return sweep, inputs


def _chosen(parent: Records, record: SweepRecord, model: str | None, trial: str | None) -> Trial:
    models = list(record.sweep.models)
    if model and trial:
        raise InputError("Give --model or --trial, not both.")
    name = trial or model or (models[0] if len(models) == 1 else "")
    if not trial and name not in models:
        raise InputError(f"--model must name one of the sweep's models. {suggestion(name, models)}")
    chosen = trial_named(parent, record, parent.read_trials(), name)
    if not chosen.searched:
        raise InputError(
            f"{chosen.id} is a {chosen.kind}, which had validation patients of its own. "
            f"Train {trial_id(chosen.model, chosen.number)} on, which has the same settings."
        )
    if not chosen.best:
        raise InputError(f"{chosen.id} has no usable epoch to go on from. Choose another trial.")
    return chosen


def _new_sweep(record: SweepRecord, best: Trial, name: str, overrides: Sequence[str]) -> SweepConfig:
    """A sweep whose one model has the settings of the trial's best epoch.

    What the model had set for itself becomes the sweep's, since the model's own would outrank an override.
    """
    old = record.sweep.document
    own, settings = old["models"][best.model], json.loads(json.dumps(asdict(record.effective_settings_of(best))))
    steering = {key: own.get(key, old["search"][key]) for key in ("objective", "require")}
    document = old | {
        "name": name,
        "search": {"trials": 1, "halving": False, **steering},
        "resources": old["resources"] | own.get("resources", {}),
        "models": {best.model: settings | {"data": own.get("data", {})}},
    }
    # An override names a section of the sweep, or else a setting of the model.
    sections = {field.name for field in fields(SweepFile)} - {"name", "seed"}
    keyed = [one if re.split("[.=]", one)[0] in sections else f"models.{best.model}.{one}" for one in overrides]
    sweep = SweepConfig.parse(overridden(document, keyed))
    sweep.check_new(record.sweep)
    return sweep


def _refuse_other_training(record: SweepRecord, best: Trial, sweep: SweepConfig) -> None:
    """Refuses a sweep that cannot go on from the trial's checkpoint."""
    new = sweep.models.get(best.model)
    if not new or len(sweep.models) > 1 or new.space.ranges or new.trials > 1:
        raise InputError("train goes on with one trial, so it takes no range and no other model. Try `start_from`.")
    was, now = (dict(flattened(asdict(one))) for one in (record.effective_settings_of(best), new.space.settings({})))
    fixed = FIXED + OF_CHAINS if is_reference(was.get("sgld.sampler")) else FIXED
    changed = [key for key in was | now if key.startswith(fixed) and was.get(key) != now.get(key)]
    changed += [key for key in ON_OR_OFF if bool(was.get(key)) != bool(now.get(key))]
    old_data = record.sweep.models[best.model].data
    changed += [f"data.{key}" for key in FIXED_DATA if old_data.at(key) != new.data.at(key)]
    if changed:
        raise InputError(
            f"{changed[0]} cannot change in the middle of training. Pull the model, and start from `init`."
        )
    if best.best and now["epochs"] <= best.best.number:
        raise InputError(f"The best epoch of {best.id} is {best.best.number}. Ask for more in all, as in epochs=100.")


def _copied(
    parent: Records, old: SweepRecord, best: Trial, records: Records, new: SweepRecord, inputs: Inputs, say: Say
) -> Trial:
    """Copies the checkpoint of the trial's best epoch into the new sweep, and returns the trial that it begins."""
    assert best.weights
    trial = Trial(model=best.model, number=0, params={}, seed=seed_of(best, new.sweep.file.seed))
    source, name = Checkpoints(parent, best.id), best.weights.checkpoint
    manifest = source.manifest(name)
    then = manifest.progress
    epochs = _history(old, new, best.model, [epoch for epoch in then.epochs if not epoch.undone])
    # Its remedies are now plain settings, so the ladder is whole again.
    progress = replace(then, epochs=epochs, restarts=[], anchors=[Anchor(then.step, then.work)], outcome=None)
    with TemporaryDirectory() as folder:
        source.fetch(name, WEIGHTS, manifest.hashes[WEIGHTS], Path(folder))
        if source.key(name, TRAINING) in parent.store.keys(source.key(name)):
            source.fetch(name, TRAINING, manifest.hashes[TRAINING], Path(folder))
        else:
            say(
                "Warning: a finished sweep keeps only the weights of a trial that did not win. "
                "Training goes on from those, with a new optimiser and, for a JEM, new chains."
            )
            job = trial_job(records, new, trial, WorkItem.of("train", trial), lease=0)
            _write_fresh_training_state(job, inputs, Path(folder), then.step)
        copy = Checkpoints(records, trial.id).write(f"0-0-{then.work}", Path(folder), progress, {})
    was, now = (_by_key(one) for one in (old.effective_settings_of(best), new.settings_of(trial)))
    inherited = {key: was[key] for key in was if was[key] != now.get(key) and not key.startswith(ABOUT_THE_RUN)}
    return replace(copy.recorded_in(trial), state="stopped", inherited=inherited, inherited_work=then.work)


def _by_key(settings: Training) -> Params:
    """By dotted key. The user's own `options` stay whole, since they are no settings that a key can reach into."""
    values = asdict(settings)
    whole = {"options": values.pop("options")} if "options" in values else {}
    return dict(flattened(values)) | whole


def _history(old: SweepRecord, new: SweepRecord, name: str, epochs: list[Epoch]) -> list[Epoch]:
    """The trial's epochs up to its best, without the metrics of OOD sets that the new sweep has changed.

    The last is scored under the new objective, if it still has the metrics for that. The others get no score, since
    their weights are not copied, and so they must never be the best.
    """
    before, after, model = _steering_sets(old), _steering_sets(new), new.sweep.models[name]
    changed = [f"val/ood/{ood}/" for ood in before | after if before.get(ood) != after.get(ood)]
    stale = ("val/ood/auroc", *changed) if changed else ()
    history = []
    for epoch in epochs:
        metrics = {key: value for key, value in epoch.metrics.items() if not key.startswith(stale)}
        scored = score(model.objective, metrics) if epoch is epochs[-1] else None
        history.append(replace(epoch, metrics=metrics, score=scored, unmet=unmet(model.require, metrics)))
    return history


def _steering_sets(record: SweepRecord) -> dict[str, object]:
    """For each OOD set that validation sees, all that decides its pixels."""
    return {
        name: (record.fingerprints[f"ood.{name}"], source.pixel_range, source.blur, source.noise, source.fit)
        for name, source in record.sweep.file.ood.items()
        if source.use == "search"
    }


def _write_fresh_training_state(job: TrialJob, inputs: Inputs, folder: Path, steps: int) -> None:
    """Writes a new optimiser and replay buffer beside the weights in `folder`, which took this many steps."""
    import torch
    from safetensors.torch import load_file, save_file

    from orchestrator.worker.train import trainer_for
    from trainables.networks.backbones.body import with_stored_names
    from trainables.training.checkpointer import for_safetensors, split_state

    job = job if "fast" in job.settings.ignored() else replace(job, settings=job.settings.changed({"fast": False}))
    trainer = trainer_for(job, inputs, torch.device("cpu"), None, None)
    _, training = split_state(trainer.state())
    if job.settings.average:  # the weights that are trained begin at their own moving average
        weights = with_stored_names(trainer.subject().net, load_file(folder / WEIGHTS))
        live = {f"live.{key}": tensor for key, tensor in weights.items()}
        training |= {key: live[key] for key in live.keys() & training.keys()}
        training["updates"] = torch.full_like(training["updates"], steps)
    save_file(for_safetensors(training), folder / TRAINING)
