"""A search's held-out quality against its compute, and the compute at which it reaches a target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.searching.table import Table, held_out

TARGET_TRAININGS = 50
RANDOM_SEARCHES = 4000
RESAMPLES = 1000
LABELS = {
    "jemsweep": "jemsweep",
    "random": "Random search",
    "stock": "TPE with ASHA",
    "optuna_gp": "Optuna's Gaussian process",
    "former_default": "jemsweep's former default",
    "good_pilot": "jemsweep after a good pilot",
}


@dataclass(frozen=True)
class Progress:
    """The arrays have a row for each budget, and a column for each seed."""

    budgets: Sequence[int]
    compute: np.ndarray
    quality: np.ndarray
    target: float

    def needed(self, seeds: np.ndarray | slice = slice(None)) -> float:
        """The mean compute at which the mean quality first reaches the target. If it never does, all that was spent."""
        compute, quality = self.compute[:, seeds].mean(axis=1), self.quality[:, seeds].mean(axis=1)
        reached = np.flatnonzero(quality >= self.target)
        if not len(reached):
            return float(compute[-1])
        around = slice(max(0, reached[0] - 1), reached[0] + 1)
        return float(np.exp(np.interp(self.target, quality[around], np.log(compute[around]))))

    @cached_property
    def resampled(self) -> np.ndarray:
        """`needed`, for seeds that are drawn anew."""
        count = self.quality.shape[1]
        return np.array(list(map(self.needed, np.random.default_rng(0).integers(count, size=(RESAMPLES, count)))))

    def figures_beside(self, ours: "Progress") -> dict[str, Any]:
        by_trials = {
            trials: {"compute": _spread(self.compute[row]), "held_out": _spread(self.quality[row])}
            for row, trials in enumerate(self.budgets)
        }
        found = {"compute": round(self.needed(), 2), "over_jemsweep": ratio([self], [ours]), "by_trials": by_trials}
        if (best := self.quality.mean(axis=1).max()) >= self.target:
            return {"reached": True} | found
        at_its_best = ratio([replace(self, target=best)], [replace(ours, target=best)])
        return {"reached": False, "at_its_best": at_its_best} | found


def _spread(values: np.ndarray) -> dict[str, float]:
    """Over the seeds: the mean, and where nine in ten lie."""
    low, high = np.quantile(values, [0.05, 0.95]).round(4)
    return {"mean": values.mean().round(4), "low": low, "high": high}


def random_search(table: Table) -> Progress:
    """Whole trainings in a random order. It learns nothing, so it is the same with any number in flight."""
    worst_first = sorted((one.whole for one in table.recordings), key=lambda trial: trial.standing)
    seconds, quality = np.transpose([(trial.seconds, held_out(trial)) for trial in worst_first])
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(quality)), (RANDOM_SEARCHES, 1)), axis=1).T
    budgets = (2, 4, 8, 16, 32, TARGET_TRAININGS, 64, 96)
    rows = np.subtract(budgets, 1)
    found = quality[np.maximum.accumulate(orders)[rows]]
    compute = seconds[orders].cumsum(axis=0)[rows] / table.whole_training
    return Progress(budgets, compute, found, found.mean(axis=1)[budgets.index(TARGET_TRAININGS)])


def ratio(theirs: Sequence[Progress], ours: Sequence[Progress]) -> dict[str, Any]:
    """Of the compute that is needed: the geometric mean over these pairs, with a 90% interval over the seeds."""
    pairs = list(zip(theirs, ours, strict=True))
    mean = np.exp(np.mean([np.log(one.needed() / other.needed()) for one, other in pairs]))
    resampled = np.exp(np.mean([np.log(one.resampled / other.resampled) for one, other in pairs], axis=0))
    return {"ratio": round(mean, 2), "interval": np.quantile(resampled, [0.05, 0.95]).round(2).tolist()}


def draw(found: dict[int, dict[str, Progress]], file: Path) -> None:
    """A panel for each number in flight. The bands are one standard error to each side."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    lines = {}
    for axes, (count, searches) in zip(figure.subplots(1, len(found), sharey=True), found.items(), strict=True):
        for colour, (name, label) in enumerate(LABELS.items()):
            if one := searches.get(name):
                compute, mean = one.compute.mean(axis=1), one.quality.mean(axis=1)
                error = one.quality.std(axis=1) / np.sqrt(one.quality.shape[1])
                (lines[label],) = axes.plot(compute, mean, marker=".", color=f"C{colour}")
                axes.fill_between(compute, mean - error, mean + error, color=f"C{colour}", alpha=0.15, linewidth=0)
        axes.axhline(searches["random"].target, color="grey", linestyle=":")
        axes.set(title=f"{count} in flight", xscale="log", xlabel="compute, in whole trainings", xlim=(2, 70))
        axes.set_xticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
        axes.minorticks_off()
    figure.axes[0].set_ylabel("the winner's held-out objective")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(file, dpi=100)
