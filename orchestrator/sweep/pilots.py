"""`start_from`: the earlier sweep's trial whose settings a model tries first, and the search that guides its own."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from orchestrator.records.storage import Records
from orchestrator.records.sweep import PilotTrial, SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking
from orchestrator.search.history import History
from orchestrator.search.merit import final_merits
from search_spaces.ranges import Params, Space, overlaid
from search_spaces.recipes import RECIPE
from search_spaces.schema import SweepConfig
from trainables.errors import InputError, suggestion
from trainables.settings import Training
from trainables.training.progress import changes_of, short


def from_pilots(
    records: Records, sweep: SweepConfig, started: SweepRecord | None, say: Callable[[str], None] = lambda line: None
) -> tuple[dict[str, Params], dict[str, tuple[PilotTrial, ...]]]:
    """The `starts` and the `pilots` of a sweep's record. They are looked up once, so a pilot may then be deleted."""
    starts, pilots = {}, {}
    for name, model in sweep.models.items():
        source = model.own.start_from
        if started and name in started.starts and started.sweep.models[name].own.start_from == source:
            starts[name], pilots[name] = started.starts[name], started.pilots.get(name, ())
        elif source:
            pilot_name, wanted = source.split("/")
            pilot = Records(records.store, pilot_name)
            try:
                record, trials = pilot.read_sweep(), pilot.read_trials()
                trial = trial_named(pilot, record, trials, wanted)
            except InputError as error:
                raise InputError(f"models.{name}.start_from: {error}") from None
            starts[name], remarks = _start(model.space, record.effective_settings_of(trial), trial)
            pilots[name] = guiding(model.space, record, trial.model, trials.values())
            if pilots[name] and sweep.file.search.sampler == "gp":
                remarks.append(f"{len(pilots[name])} trials of that search guide the rest.")
            say(" ".join([f"{name} first tries the settings of {pilot_name}/{trial.id}.", *remarks]))
    return starts, pilots


def guiding(space: Space, pilot: SweepRecord, model: str, trials: Iterable[Trial]) -> tuple[PilotTrial, ...]:
    """The ended trials of a pilot's model, as they are to guide a search of this space. None if they are all alike."""
    history = History(pilot.sweep.models[model].space)
    for trial in trials:
        if trial.model == model and trial.searched and trial.ended:
            history.rank(trial)
    ranked = history.guiding()
    points = [space.canonical(space.values_of(pilot.settings_of(trial))) for trial in ranked]
    merits = final_merits(ranked, pilot.sweep.models[model])
    return tuple(map(PilotTrial, points, merits)) if len(set(map(repr, points))) > 1 else ()


def trial_named(records: Records, record: SweepRecord, trials: Mapping[str, Trial], name: str) -> Trial:
    """A trial by its id, or a model's winner by the model's name."""
    models = record.sweep.models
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
