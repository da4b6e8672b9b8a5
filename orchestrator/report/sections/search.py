"""How the search went, all on validation data: its progress, the settings that mattered, and the restarts."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Fold, Items, Plots, Table, section
from orchestrator.report.drawing import COLOURS, GREY, MARKER_LINE, Plot, label, shortened
from orchestrator.report.results import Results
from orchestrator.report.settings import objective_of, settings_of
from orchestrator.search.advice import advice
from orchestrator.search.revisions import fitting, has_earlier_objective
from orchestrator.search.studies import importances
from search_spaces.ranges import Choice, Interval
from trainables.training.progress import short

MOST_RESCUES = 12  # trials whose gap is drawn
MARKS = {"healthy": ("o", COLOURS[0]), "rescued": ("^", COLOURS[4]), "diverged": ("x", COLOURS[1])}


@section("search", "The search")
def search(results: Results) -> Iterator[Block]:
    yield Items(advice(results.record, results.trials))
    searches = {name: _searched(results, name) for name in results.winners}
    progress = [
        Plot(name, "minutes since the sweep began", _score(results, name), partial(_draw_progress, results, trials))
        for name, trials in searches.items()
        if sum(bool(trial.best) for trial in trials) > 1
    ]
    note = "A dashed line marks a change of course." if results.record.changes else ""
    yield Plots("search", progress, "Each trial’s best epoch", note)

    scatters = [plot for name, trials in searches.items() for plot in _settings(results, name, trials)]
    note = "A share is that of the objective’s variance (fANOVA). From a dozen trials it is a rough guide."
    yield Fold("Which settings mattered", [Plots("setting", scatters, note=note)])

    rescued = [trial for trial in results.trials if any(restart.gaps for restart in trial.restarts)]
    gaps = [Plot(trial.id, "steps taken, redone ones too", "gap", partial(_draw_gaps, trial)) for trial in rescued]
    note = "The gap is the mean of f on the data less that on the samples. A dashed line marks a restart."
    restarts = [f"{trial.id}: {restart}" for trial in results.trials for restart in trial.restarts]
    yield Fold("Every restart", [Plots("restarts", gaps[:MOST_RESCUES], note=note), Items(restarts)])
    yield Fold("Every trial", [_trials(results)])


def _searched(results: Results, model: str) -> list[Trial]:
    return [trial for trial in results.trials if trial.model == model and trial.searched and trial.state != "failed"]


def _score(results: Results, model: str) -> str:
    return "signed sum of the metrics" if results.record.sweep.models[model].pareto else "objective"


def _trials(results: Results) -> Table:
    record = results.record
    rows: list[list[object]] = [
        [trial.id, trial.state, trial.epoch, len(trial.restarts), trial.best and trial.best.score, settings_of(trial)]
        for trial in results.trials
    ]
    header = ["trial", "state", "epochs", "restarts", "objective", "settings"]
    earlier = [has_earlier_objective(record, trial) for trial in results.trials]
    if any(earlier):
        header.append("trained under an earlier objective")
        for row, trial, is_earlier in zip(rows, results.trials, earlier, strict=True):
            row.append(objective_of(record.trained_under(trial)) if is_earlier else None)
    note = "The objective and the settings are those of the best epoch, on validation data."
    if any(model.pareto for model in record.sweep.models.values()):
        note += " Of a list of metrics it gives the signed sum, which picks the epoch but not the winner."
    return Table("trials", header, rows, "The state, objective and settings of every trial", note)


def _draw_progress(results: Results, trials: list[Trial], axes: Axes) -> None:
    began = results.record.created
    minutes, scores = np.array(sorted(((t.best.time - began) / 60, t.best.score) for t in trials if t.best)).T
    axes.plot(minutes, scores, "o", markersize=4)
    axes.step(minutes, np.maximum.accumulate(scores), where="post", color=GREY, label="best so far")
    for change in results.record.changes:
        axes.axvline((change.time - began) / 60, **MARKER_LINE)


def _settings(results: Results, model: str, trials: list[Trial]) -> Iterator[Plot]:
    """The objective against each searched setting, for the trials that lie in the present ranges."""
    space, trials = results.record.sweep.models[model].space, fitting(results.record, trials)
    if len(trials) < 2 or not any(trial.best for trial in trials):
        return
    shares = importances(space, trials)
    for key in sorted(space.ranges, key=lambda key: -shares.get(key, 0)):
        share = f"explains {shares[key]:.0%}" if key in shares else ""
        affected = [trial for trial in trials if key not in space.idle(trial.params)]
        draw = partial(_scatter, affected, key, space.ranges[key])
        if any(trial.best for trial in affected):
            yield Plot(f"{model}: {key}", label(key), _score(results, model), draw, share)


def _scatter(trials: list[Trial], key: str, span: Choice | Interval, axes: Axes) -> None:
    """A trial with no epoch stands at the foot."""
    x = np.array([span.values.index(t.params[key]) if isinstance(span, Choice) else t.params[key] for t in trials])
    y = np.array([trial.best.score if trial.best else np.nan for trial in trials])
    y, health = np.nan_to_num(y, nan=np.nanmin(y)), np.array([_health(trial) for trial in trials])
    for kind, (marker, colour) in MARKS.items():
        some = health == kind
        if some.any():
            axes.plot(x[some], y[some], marker, markersize=5, color=colour, label=None if some.all() else kind)
    if isinstance(span, Choice):
        axes.set_xticks(range(len(span.values)), shortened(list(map(short, span.values)), 10))
    elif span.log:
        axes.set_xscale("log")
        axes.set_xticks(np.geomspace(span.min, span.max, 4))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:.2g}"), minor_formatter=NullFormatter())


def _health(trial: Trial) -> str:
    if trial.state == "diverged":
        return "diverged"
    return "rescued" if trial.restarts else "healthy"


def _draw_gaps(trial: Trial, axes: Axes) -> None:
    names = ("train/gap", "sampler/gap")  # a loop's, and a JEM's
    means = {one.checkpoint: one.metrics[name] for one in trial.epochs for name in names if name in one.metrics}
    axes.plot(list(means), list(means.values()), ".", label="an epoch's mean")
    for number, restart in enumerate(trial.restarts):
        steps = np.arange(restart.work - len(restart.gaps), restart.work) + 1
        axes.plot(steps, restart.gaps, color=COLOURS[1], linewidth=0.9, label=None if number else "before a restart")
        axes.axvline(restart.work, **MARKER_LINE)
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
