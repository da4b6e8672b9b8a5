"""The record with which a sweep begins or goes on, or why it may not."""

import time
from dataclasses import replace
from importlib.metadata import version
from uuid import uuid4

from orchestrator.inputs.loading import Inputs
from orchestrator.records.sweep import Records, SweepRecord
from orchestrator.search import scheduler
from search_spaces.changes import conflicts
from search_spaces.ranges import Params
from search_spaces.schema import Sweep
from trainables.data.overview import overview
from trainables.errors import InputError, some, suggestion

LIBRARIES = ("jemsweep", "torch", "torchvision", "numpy", "pillow", "ray", "optuna", "mlflow")


def check_same_sweep(started: SweepRecord | None, sweep: Sweep) -> None:
    if started and (lines := conflicts(started.sweep, sweep)):
        differences = some(lines, 20, "\n  ")
        raise InputError(
            f"A different sweep named {sweep.name!r} is already in the store:\n  {differences}\n"
            f"Go on with that one by `jemsweep resume {sweep.name}`, or start a new one with name=ANOTHER."
        )


def record_for(records: Records, sweep: Sweep, inputs: Inputs) -> SweepRecord:
    started, prepared = records.find_sweep(), inputs.first
    check_same_sweep(started, sweep)
    fingerprints = prepared.fingerprints
    if started and (changed := [key for key, old in started.fingerprints.items() if fingerprints[key] != old]):
        raise InputError(
            f"The images or labels of {some(changed)} have changed since the sweep {sweep.name!r} began. "
            "Point it at the data that it began with, or start a new one with name=ANOTHER."
        )
    record = SweepRecord(
        id=started.id if started else uuid4().hex,
        created=started.created if started else time.time(),
        state="running",
        document=sweep.document,
        classes=prepared.classes,
        shapes=inputs.shapes,
        fingerprints=fingerprints,
        versions=started.versions if started else {library: version(library) for library in LIBRARIES},
        overview=overview(prepared),
        starts=starts(records, sweep, started),
    )
    if not started:
        return record
    still_cut = started.cut_short and _budget(started.sweep) == _budget(sweep)
    return replace(record, cut_short=still_cut, survey=started.survey, surveys=started.surveys)


def starts(records: Records, sweep: Sweep, started: SweepRecord | None) -> dict[str, Params]:
    """Looked up once, so that the pilot may be deleted afterwards."""
    found = dict(started.starts) if started else {}
    for name, model in sweep.models.items():
        if model.own.start_from and name not in found:
            pilot, pilot_model = model.own.start_from.split("/")
            try:
                record = (theirs := Records(records.store, pilot)).read_sweep()
                if pilot_model not in (models := record.sweep.models):
                    raise InputError(f"{pilot} has no model {pilot_model!r}. {suggestion(pilot_model, models)}")
                if not (best := scheduler.winners([pilot_model], theirs.read_trials().values()).get(pilot_model)):
                    raise InputError(f"{model.own.start_from} has no winner yet. Let that sweep run first.")
            except InputError as error:
                raise InputError(f"models.{name}.start_from: {error}") from None
            found[name] = model.space.nearest(models[pilot_model].space.settings(best.effective))
    return found


def _budget(sweep: Sweep) -> object:
    """A sweep that was finished early goes on only when this changes."""
    return sweep.file.search.max_time, {name: (model.trials, model.repeats) for name, model in sweep.models.items()}
