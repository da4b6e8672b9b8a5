"""`start_from`: the settings of an earlier sweep's trial, as a model tries them first."""

from collections.abc import Callable
from contextlib import suppress

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking
from search_spaces.ranges import Params, Space, overlaid
from search_spaces.recipes import RECIPE
from search_spaces.schema import SweepConfig
from trainables.errors import InputError, suggestion
from trainables.settings import Training
from trainables.training.progress import changes_of, short


def starts(
    records: Records, sweep: SweepConfig, started: SweepRecord | None, say: Callable[[str], None] = lambda line: None
) -> dict[str, Params]:
    """The settings that `start_from` gives each model. They are looked up once, so the pilot may then be deleted."""
    found = {}
    for name, model in sweep.models.items():
        source = model.own.start_from
        if started and name in started.starts and started.sweep.models[name].own.start_from == source:
            found[name] = started.starts[name]
        elif source:
            pilot_name, wanted = source.split("/")
            pilot = Records(records.store, pilot_name)
            try:
                record = pilot.read_sweep()
                trial = trial_named(pilot, record, wanted)
            except InputError as error:
                raise InputError(f"models.{name}.start_from: {error}") from None
            found[name], remarks = _start(model.space, record.effective_settings_of(trial), trial)
            say(" ".join([f"{name} first tries the settings of {pilot_name}/{trial.id}.", *remarks]))
    return found


def trial_named(records: Records, record: SweepRecord, name: str) -> Trial:
    """A trial by its id, or a model's winner by the model's name."""
    trials, models = records.read_trials(), record.sweep.models
    if name in models:
        winner = ranking.winners(record, trials.values()).get(name)
        if not winner:
            no_winner = f"{name} has no winner yet. Let {records.name} run, or end it with `jemsweep finish`."
            raise InputError(records.lost_winners(record).get(name, no_winner))
        return winner
    if name not in trials:
        raise InputError(f"{records.name} has no model or trial {name!r}. {suggestion(name, [*models, *trials])}")
    return trials[name]


def _start(space: Space, settings: Training, trial: Trial) -> tuple[Params, list[str]]:
    """The nearest point of the ranges, with what the trial's rescues changed outside them; and what is worth saying."""
    start, theirs = space.nearest(settings), space.values_of(settings)
    if space.recipes and (recipe := trial.params.get(RECIPE)):
        theirs[RECIPE] = recipe
        start |= {RECIPE: recipe} if space.ranges[RECIPE].holds(recipe) else {}
    start = space.active(start)
    clipped = [f"{key} {short(theirs[key])} → {short(start[key])}" for key in start if start[key] != theirs[key]]
    rescued = {}
    for key, value in changes_of(trial.restarts_before_best).items():
        if key not in space.ranges:
            with suppress(InputError):  # this model has no such setting
                space.settings(overlaid(space.first, start | {key: value}))
                rescued[key] = value

    remarks = []
    if clipped:
        remarks.append(f"Clipped to the ranges: {', '.join(clipped)}.")
    if rescued:
        brought = ", ".join(f"{key} {short(value)}" for key, value in rescued.items())
        remarks.append(f"Brought from its rescue, for that one trial: {brought}.")
    return start | rescued, remarks
