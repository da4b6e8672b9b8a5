"""The Pareto front of each model whose objective is a list of metrics, with its noise and its winner."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Plots, Table, Text, section
from orchestrator.report.drawing import COLOURS, GREY, Plot, label, shortened
from orchestrator.report.results import Results
from orchestrator.report.settings import settings_of
from orchestrator.report.words import counted, listed
from orchestrator.search import ranking
from orchestrator.search.front import LEAST_RANGE, point_of, shortfalls
from orchestrator.search.noise import spread_of_repeats, standard_error

MOST_PANELS = 10  # for a model: each pair of five metrics
UNFOLDED = 12  # rows of the table


@section("front", "The Pareto front")
def front(results: Results) -> Iterator[Block]:
    fronts = ranking.fronts(results.record, results.trials, provisional=results.record.state != "finished")
    drawn = [_ModelFront(results, model, members) for model, members in fronts.items() if members]
    if not drawn:
        return
    yield Text(
        "A trial is on the front if no other is as good in every metric and better in one. Its shortfall in a metric "
        f"is how far it lies behind the front’s best, as a share of the front’s range, or of {LEAST_RANGE} if that is "
        "more. The most balanced trial is the one whose worst shortfall is least. All figures are of each trial’s "
        "best epoch, on validation data."
    )
    for one in drawn:
        yield Plots(f"front-{one.model}", one.plots(), one.title(), one.note())
    names = list(dict.fromkeys(name for one in drawn for name in one.objective))
    rows = [row for one in drawn for row in one.rows(names)]
    header = ["trial", "state", *names, "worst shortfall", "remark", "settings"]
    yield Table("front", header, rows, "The trials of the front, the most balanced first", unfolded=UNFOLDED)


class _ModelFront:
    """One model's front, among its other trials."""

    def __init__(self, results: Results, model: str, members: list[Trial]) -> None:
        self.record, self.model, self.members = results.record, model, members
        self.search = self.record.sweep.models[model]
        self.objective = self.search.objective
        self.winner = results.winners.get(model)
        self.trials = ranking.ranked(trial for trial in results.trials if trial.model == model)
        self.spread = spread_of_repeats(self.objective, self.trials, results.trials)

    def title(self) -> str:
        verb = "won" if self.record.state == "finished" else "leads"
        count = f"{self.model}: the front has {len(self.members)} of {counted(len(self.trials), 'trial')}"
        return f"{count}, and {self.winner.id} {verb}" if self.winner else count

    def note(self) -> str:
        source = "standard deviation over the repeats" if self.spread else "standard error at this number of images"
        note = f"To each side, a bar shows about one {source}."
        if unknown := [name for name in self.objective if np.isnan(self._noise(self.members[0], name))]:
            note += f" Only repeats would show the noise in {listed(unknown)}."
        if any(map(_is_flawed, self.members)):
            note += " A trial that stalled or left `require` unmet displaces no sound one."
        if len(self.objective) > 2:
            note += " A trial that is beaten in one panel may earn its place by a metric of another."
        return note

    def plots(self) -> list[Plot]:
        short = dict(zip(self.objective, shortened(list(self.objective), 22), strict=True))
        titles = {
            name: f"{short[name]} ({'higher' if self.objective[name] > 0 else 'lower'} is better)" for name in short
        }
        pairs = list(combinations(self.objective, 2))[:MOST_PANELS]
        return [Plot(f"{y} against {x}", titles[x], titles[y], partial(self._draw, x, y)) for x, y in pairs]

    def rows(self, names: list[str]) -> Iterator[list[object]]:
        candidates = ranking.candidates(self.search, self.members)
        points = [point_of(self.objective, trial.best) for trial in candidates if trial.best]
        worst = {trial.id: max(its) for trial, its in zip(candidates, shortfalls(points), strict=True)}
        for trial in [*candidates, *(trial for trial in self.members if trial.id not in worst)]:
            assert trial.best
            flags = {"winner": trial is self.winner, "stalled": trial.best.stalled, "misses require": trial.best.unmet}
            remark = ", ".join(flag for flag, holds in flags.items() if holds)
            values = [trial.best.metrics.get(name) for name in names]
            yield [trial.id, trial.state, *values, worst.get(trial.id), remark, settings_of(trial)]

    def _draw(self, x: str, y: str, axes: Axes) -> None:
        def mark(trials: list[Trial], marker: str, name: str, **style: Any) -> None:
            if trials:
                axes.plot(_values(trials, x), _values(trials, y), marker, label=label(name), **style)

        across, up = ([self._noise(trial, name) for trial in self.members] for name in (x, y))
        bars: dict[str, Any] = {"xerr": across, "yerr": up, "fmt": "none", "ecolor": COLOURS[5], "linewidth": 0.8}
        axes.errorbar(_values(self.members, x), _values(self.members, y), **bars)
        on_front = {trial.id for trial in self.members}
        flawed = [trial for trial in self.members if _is_flawed(trial)]
        mark([trial for trial in self.trials if trial.id not in on_front], ".", "others", color=GREY)
        mark([trial for trial in self.members if not _is_flawed(trial)], "o", "front", color=COLOURS[0], markersize=5)
        mark(flawed, "o", "stalled or unmet", color=COLOURS[0], markersize=5, markerfacecolor="white")
        if self.winner:
            mark([self.winner], "*", self.winner.id, color=COLOURS[1], markersize=12)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, columnspacing=1, handletextpad=0)

    def _noise(self, trial: Trial, name: str) -> float:
        assert trial.best
        noise = self.spread[name] if self.spread else standard_error(self.record, trial.best.metrics, name)
        return np.nan if noise is None else noise


def _is_flawed(trial: Trial) -> bool:
    return bool(trial.best and (trial.best.stalled or trial.best.unmet))


def _values(trials: list[Trial], name: str) -> list[float]:
    return [trial.best.metrics.get(name, np.nan) for trial in trials if trial.best]
