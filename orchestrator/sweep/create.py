"""The record with which a sweep begins or goes on, or why it may not."""

import time
from dataclasses import replace
from importlib.metadata import version
from uuid import uuid4

from orchestrator.inputs.loading import Inputs
from orchestrator.records.sweep import Records, SweepRecord
from orchestrator.search import scheduler
from orchestrator.store.base import Store
from search_spaces.changes import conflicts
from search_spaces.ranges import Params
from search_spaces.schema import Sweep
from trainables.data.overview import overview
from trainables.errors import InputError, some, suggestion
from trainables.settings import Training

LIBRARIES = ("jemsweep", "torch", "torchvision", "numpy", "pillow", "ray", "optuna", "mlflow")


def check_same_sweep(started: SweepRecord | None, sweep: Sweep) -> None:
    differences = conflicts(started.sweep, sweep) if started else []
    if differences:
        listed = some(differences, 20, "\n  ")
        raise InputError(
            f"A different sweep named {sweep.name!r} is already in the store:\n  {listed}\n"
            f"Go on with that one by `jemsweep resume {sweep.name}`, or start a new one with name=ANOTHER."
        )


def record_for(records: Records, sweep: Sweep, inputs: Inputs) -> SweepRecord:
    """The record of the sweep as it is to run now. It is not yet written."""
    started = records.find_sweep()
    check_same_sweep(started, sweep)
    record = SweepRecord(
        id=uuid4().hex,
        created=time.time(),
        state="running",
        document=sweep.document,
        classes=inputs.first.classes,
        shapes=inputs.shapes,
        preprocessing={name: one.preprocessing for name, one in inputs.prepared.items() if one.preprocessing},
        fingerprints=inputs.first.fingerprints,
        versions={library: version(library) for library in LIBRARIES},
        overview=overview(inputs.first),
        starts=starts(records, sweep, started),
    )
    if not started:
        return record

    changed = [key for key, old in started.fingerprints.items() if record.fingerprints[key] != old]
    if changed:
        raise InputError(
            f"The images or labels of {some(changed)} have changed since the sweep {sweep.name!r} began. "
            "Point it at the data that it began with, or start a new one with name=ANOTHER."
        )
    return replace(
        record,
        id=started.id,
        created=started.created,
        versions=started.versions,
        cut_short=started.cut_short and _budget(started.sweep) == _budget(sweep),
        survey=started.survey,
        surveys=started.surveys,
    )


def starts(records: Records, sweep: Sweep, started: SweepRecord | None) -> dict[str, Params]:
    """The settings that `start_from` gives each model. They are looked up once, so the pilot may then be deleted."""
    found = dict(started.starts) if started else {}
    for name, model in sweep.models.items():
        if model.own.start_from and name not in found:
            try:
                found[name] = model.space.nearest(_pilots_settings(records.store, model.own.start_from))
            except InputError as error:
                raise InputError(f"models.{name}.start_from: {error}") from None
    return found


def _pilots_settings(store: Store, start_from: str) -> Training:
    name, model = start_from.split("/")
    pilot = Records(store, name)
    models = pilot.read_sweep().sweep.models
    if model not in models:
        raise InputError(f"{name} has no model {model!r}. {suggestion(model, models)}")
    winner = scheduler.winners([model], pilot.read_trials().values()).get(model)
    if not winner:
        raise InputError(f"{start_from} has no winner yet. Let that sweep run first.")
    return models[model].space.settings(winner.effective)


def _budget(sweep: Sweep) -> object:
    """A sweep that was finished early goes on only when this changes."""
    return sweep.file.search.max_time, {name: (model.trials, model.repeats) for name, model in sweep.models.items()}
