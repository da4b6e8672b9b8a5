"""Plots of the training and of the search, all on validation data."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from orchestrator.records.sweep import Trial
from orchestrator.report.drawing import COLOURS, GREY, Picture, label, panel
from orchestrator.report.results import Results
from orchestrator.search.sampler import importances
from search_spaces.ranges import Choice, Interval
from trainables.evaluation.metric_names import METRICS, PROGRESS
from trainables.training.progress import short

MOST_RESCUES = 12  # trials whose gap is drawn
MARKS = {"healthy": ("o", COLOURS[0]), "rescued": ("^", COLOURS[4]), "diverged": ("x", COLOURS[1])}


def learning_curves(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    for metric, name in ((f"val/{key}", METRICS[key].label) for key in PROGRESS):
        curves = {
            trial.id: [
                (epoch.number, epoch.metrics[metric])
                for epoch in trial.epochs
                if not epoch.undone and metric in epoch.metrics
            ]
            for trial in results.winners.values()
        }
        if any(curves.values()):
            with panel(pictures, f"Validation {name}", "epoch", name) as axes:
                for trial_id, points in curves.items():
                    axes.plot(*zip(*points, strict=True), marker=".", label=label(trial_id))
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return pictures


def objective_over_time(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    for name, trials in _searches(results):
        points = sorted(((t.best.time - results.record.created) / 60, t.best.score) for t in trials if t.best)
        with panel(pictures, f"{name}: each trial's best epoch", "minutes since the sweep began", "objective") as axes:
            minutes, scores = np.array(points).T
            axes.plot(minutes, scores, "o", markersize=4)
            axes.step(minutes, np.maximum.accumulate(scores), where="post", color=GREY, label="best so far")
    return pictures


def settings(results: Results) -> list[Picture]:
    """The objective against each searched setting."""
    pictures: list[Picture] = []
    for name, trials in _searches(results):
        space = results.record.sweep.models[name].space
        shares = importances(space, trials)
        for key in sorted(space.ranges, key=lambda key: -shares.get(key, 0)):
            share = f" explains {shares[key]:.0%}" if key in shares else ""
            with panel(pictures, f"{name}: {key}{share}", label(key), "objective") as axes:
                _scatter(axes, trials, key, space.ranges[key])
    return pictures


def _scatter(axes: Axes, trials: list[Trial], key: str, span: Choice | Interval) -> None:
    """A trial with no epoch stands at the foot."""
    x = np.array([span.values.index(t.params[key]) if isinstance(span, Choice) else t.params[key] for t in trials])
    y = np.array([trial.best.score if trial.best else np.nan for trial in trials])
    y, health = np.nan_to_num(y, nan=np.nanmin(y)), np.array([_health(trial) for trial in trials])
    for kind, (marker, colour) in MARKS.items():
        some = health == kind
        if some.any():
            axes.plot(x[some], y[some], marker, markersize=5, color=colour, label=kind)
    if isinstance(span, Choice):
        axes.set_xticks(range(len(span.values)), [label(short(value), 10) for value in span.values])
    elif span.log:
        axes.set_xscale("log")
        axes.set_xticks(np.geomspace(span.min, span.max, 4))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:.2g}"), minor_formatter=NullFormatter())


def rescues(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    for trial in [trial for trial in results.trials if any(restart.gaps for restart in trial.restarts)][:MOST_RESCUES]:
        with panel(pictures, trial.id, "steps taken, redone ones too", "gap") as axes:
            means = [
                (epoch.checkpoint, epoch.metrics["sampler/gap"])
                for epoch in trial.epochs
                if "sampler/gap" in epoch.metrics
            ]
            axes.plot(*zip(*means, strict=True), ".", label="an epoch's mean")
            for number, restart in enumerate(trial.restarts):
                steps = np.arange(restart.work - len(restart.gaps), restart.work) + 1
                axes.plot(
                    steps, restart.gaps, color=COLOURS[1], linewidth=0.9, label=None if number else "before a restart"
                )
                axes.axvline(restart.work, color=GREY, linewidth=0.8, linestyle="--")
            axes.set_yscale("symlog", linthresh=1)
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return pictures


def _searches(results: Results) -> Iterator[tuple[str, list[Trial]]]:
    for name in results.winners:
        trials = [t for t in results.trials if t.model == name and not t.repeat and t.state != "failed"]
        if len(trials) > 1:
            yield name, trials


def _health(trial: Trial) -> str:
    return "diverged" if trial.state == "diverged" else "rescued" if trial.restarts else "healthy"
