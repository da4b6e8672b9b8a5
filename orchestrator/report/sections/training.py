"""How each winner trained: its settings, its curves on validation data, and a JEM's samples."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Fold, ImageRows, Plots, Table, section
from orchestrator.report.drawing import Plot, label
from orchestrator.report.results import Results
from orchestrator.report.settings import network_of, settings_of
from orchestrator.search.summary import shown_metrics
from trainables.evaluation.metric_names import HEADLINE, METRICS, PROGRESS, ROBUST, SHIFTS
from trainables.settings import VARIANCES

GRIDS = 4  # of samples, after where the chains began


@section("training", "The winners’ training")
def training(results: Results) -> Iterator[Block]:
    yield _winners(results)
    yield Plots("training", list(_curves(results)))
    yield _robustness(results)
    samples = {trial.id: _samples(results, trial) for trial in results.winners.values()}
    yield ImageRows(
        {trial: grids for trial, grids in samples.items() if grids},
        "SGLD samples",
        "Made by the model. Chains that begin from a Gaussian look like the data already, "
        "so only what changes from the first picture is the model’s.",
        large=True,
    )
    yield Fold("Each training’s own test metrics", [_runs(results)])


def _winners(results: Results) -> Table:
    rows = []
    for trial in results.winners.values():
        settings = results.record.effective_settings_of(trial)
        network = network_of(settings.network)
        rows.append([trial.id, settings.method, network, trial.best and trial.best.number, settings_of(trial)])
    note = "The settings are those that were searched, or that a restart changed, as they stood at the best epoch."
    return Table(
        "winners", ["trial", "method", "network", "best epoch", "settings"], rows, "Each winner and its settings", note
    )


def _curves(results: Results) -> Iterator[Plot]:
    """Of the usual metrics, and of any other that steered the search."""
    names = {f"val/{name}": METRICS[name].label for name in PROGRESS}
    for model in results.record.sweep.models.values():
        names |= {metric: metric.removeprefix("val/") for metric in model.steering if metric not in names}
    for metric, name in names.items():
        curves = {trial.id: _curve(trial, metric) for trial in results.winners.values()}
        if any(curves.values()):
            yield Plot(f"Validation {name}", "epoch", label(name), partial(_draw_curves, curves))


def _curve(trial: Trial, metric: str) -> dict[int, float]:
    standing = (epoch for epoch in trial.epochs if not epoch.undone)
    return {epoch.number: epoch.metrics[metric] for epoch in standing if metric in epoch.metrics}


def _draw_curves(curves: dict[str, dict[int, float]], axes: Axes) -> None:
    for trial, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker=".", label=label(trial) if curve else None)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _robustness(results: Results) -> Table:
    names = {"as they are": "val/auroc", "mean of the copies": f"val/{ROBUST}/auroc"}
    names |= {kind: f"val/{ROBUST}/{kind}/auroc" for kind in SHIFTS}
    best = {trial.id: trial.best.metrics for trial in results.winners.values() if trial.best}
    rows = [[trial, *map(own.get, names.values())] for trial, own in best.items() if f"val/{ROBUST}/auroc" in own]
    title = "AUROC on shifted copies of the validation images"
    return Table("robust", ["trial", *names], rows, title, "At each winner’s best epoch.")


def _samples(results: Results, trial: Trial) -> list[tuple[str, bytes]]:
    """None for a classifier, or for a JEM on a frozen backbone, whose samples are features and not images."""
    standing = [(count, epoch) for count, epoch in enumerate(trial.epochs, 1) if not epoch.undone]
    places = np.unique(np.linspace(0, len(standing) - 1, GRIDS).round().astype(int))
    captions = {0: "where the chains began"}
    captions |= {count: f"after epoch {epoch.number}" for count, epoch in (standing[place] for place in places)}
    records = results.records
    grids = {caption: records.store.read(records.samples_key(trial.id, count)) for count, caption in captions.items()}
    return [(caption, png) for caption, png in grids.items() if png]


def _runs(results: Results) -> Table:
    """From the records, so that it stands even where the predictions are damaged."""
    trials = [trial for winner in results.winners.values() for trial in results.trainings_of(winner)]
    shown = {trial.id: shown_metrics(results.record, trial, winner=True) for trial in trials}
    places = ["", *(f"ood/{name}/" for name in results.comparison.ood_sets)]
    variances = [place + kind for kind in VARIANCES for place in places]
    names = [f"test/{name}" for name in (*HEADLINE, *variances)]
    names = [name for name in names if any(name in metrics for metrics in shown.values())]
    rows = [
        [trial.id, trial.best and trial.best.number, len(trial.restarts), *map(shown[trial.id].get, names)]
        for trial in trials
        if shown[trial.id].keys() & names
    ]
    note = "The first of a model is its winner, which `jemsweep pull` gives. The names are those in MLflow."
    return Table("runs", ["trial", "best epoch", "restarts", *names], rows, "The test metrics of each training", note)
