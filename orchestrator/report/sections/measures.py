"""The optional measures: attacks, shifted copies, samples, and the user's own metrics."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations

from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Caution, Fold, Plots, Table, folded_if, section
from orchestrator.report.drawing import Plot, label
from orchestrator.report.entry import Estimates, cell_of, clear_sign, mean_over_runs
from orchestrator.report.results import Results
from orchestrator.report.verdicts import UNCORRECTED
from orchestrator.report.words import listed
from trainables.evaluation.metric_names import ADVERSARIAL, METRICS, SAMPLES, SHIFTED, SHIFTS, STRENGTHS
from trainables.settings import Training

Measured = dict[str, Estimates]  # by the model
Asked = Mapping[str, Training]  # each model's settings

NOTABLE = 0.02  # a share of masked images, or of copies beyond the real images' share, that brings a caution
MOST_ROWS = 12  # that are not folded


@section("measures", "Further measures")
def measures(results: Results) -> Iterator[Block]:
    models = results.comparison.models
    measured = {model.name: mean_over_runs([run.measures for run in model.runs], model.seed) for model in models}
    asked = {model.name: results.record.settings_of(model.trials[0]) for model in models}
    yield from _attack(_having(measured, f"{ADVERSARIAL}/accuracy"), asked)
    yield from _shifts(_having(measured, f"{SHIFTED}/0/ece"))
    yield from _samples(_having(measured, f"{SAMPLES}/copies"), asked)
    own = [[model, name, cell_of(measured[model].get(name))] for model in asked for name in asked[model].own_metrics]
    yield Table("own-metrics", ["model", "metric", "test"], own, "Your own metrics")

    rows = [row for pair in combinations(measured, 2) for row in _differences(*pair, measured, asked)]
    header = ["model", "minus", "metric", "difference", "verdict"]
    table = Table(
        "measure-differences", header, rows, "Differences between models that were measured alike", UNCORRECTED
    )
    yield folded_if(len(rows) > MOST_ROWS, f"All {len(rows)} differences", table)


def _attack(measured: Measured, asked: Asked) -> Iterator[Block]:
    rows: list[list[object]] = []
    for model, found in measured.items():
        attack = asked[model].attack
        assert attack
        cells = [cell_of(found[f"{ADVERSARIAL}/{name}"]) for name in ("clean_accuracy", "accuracy", "masked")]
        rows.append([model, found[f"{ADVERSARIAL}/radius"].value, attack.steps, *cells])
        if (masked := found[f"{ADVERSARIAL}/masked"].value) > NOTABLE:
            yield Caution(
                f"The gradients of {model} mislead an attack on {masked:.0%} of the images. "
                "Those count as lost, so its accuracy under attack is only a rough figure."
            )
    header = ["model", "radius", "steps", "accuracy", "under attack", "masked"]
    note = (
        "The attack is projected gradient descent within an L2 radius, for images in [−1, 1]. Halve it for [0, 1]. "
        "A masked image withstood it, but fell to a random search or withstood an unbounded attack too. "
        "It counts as lost. A model that always names one class cannot be attacked, so read both accuracies."
    )
    yield Table("adversarial", header, rows, "Accuracy under attack", note)


def _shifts(measured: Measured) -> Iterator[Block]:
    if not measured:
        return
    plots, rows = [], []
    for metric in ("auroc", "ece"):
        draw = partial(_draw_strengths, measured, metric)
        plots.append(Plot(f"{METRICS[metric].label} on shifted copies", "strength", METRICS[metric].label, draw))
        for model, found in measured.items():
            for kind in SHIFTS:
                cells = [cell_of(found.get(name)) for name in _by_strength(metric, f"{kind}/")]
                rows.append([model, METRICS[metric].label, kind, *cells])
    note = f"The mean over {listed(SHIFTS)} copies of the test images, with its 95% interval."
    yield Plots("shifted", plots, "Shifted copies", note)
    header = ["model", "metric", "copy", "as they are", *(f"strength {strength}" for strength in STRENGTHS)]
    yield Fold("Each kind of copy", [Table("shifted", header, rows, "Each kind of shifted copy, at each strength")])


def _by_strength(metric: str, kind: str = "") -> list[str]:
    return [f"{SHIFTED}/0/{metric}", *(f"{SHIFTED}/{kind}{strength}/{metric}" for strength in STRENGTHS)]


def _draw_strengths(measured: Measured, metric: str, axes: Axes) -> None:
    strengths = (0, *STRENGTHS)
    for model, found in measured.items():
        estimates = [found[name] for name in _by_strength(metric) if name in found]
        if len(estimates) == len(strengths):
            (line,) = axes.plot(strengths, [one.value for one in estimates], marker=".", label=label(model))
            lows, highs = zip(*(one.interval() for one in estimates), strict=True)
            axes.fill_between(strengths, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set_xticks(strengths)


def _samples(measured: Measured, asked: Asked) -> Iterator[Block]:
    rows: list[list[object]] = []
    for model, found in measured.items():
        sampling = asked[model].sampling
        assert sampling
        cells = [cell_of(found.get(f"{SAMPLES}/{name}")) for name in ("kid", "real_kid", "copies", "real_copies")]
        rows.append([model, sampling.backbone, sampling.count, *cells])
        copies, by_chance = found[f"{SAMPLES}/copies"].value, found[f"{SAMPLES}/real_copies"].value
        if copies > by_chance + NOTABLE:
            yield Caution(
                f"Of the samples of {model}, {copies:.0%} are copies of training images. "
                "That flatters its KID, and such samples are patients’ data."
            )
    header = ["model", "backbone", "samples", "KID", "KID of training images", "copies", "copies among test images"]
    note = (
        "The kernel inception distance (KID) is from the test images, on the backbone’s features. Lower is better, "
        "and figures on different backbones cannot be compared. "
        "A copy is twice as near to one training image as to the fifth nearest."
    )
    yield Table("sample-quality", header, rows, "Sample quality", note)


def _differences(one: str, other: str, measured: Measured, asked: Asked) -> Iterator[list[object]]:
    first, second = asked[one], asked[other]
    labels = {name: name for name, reference in first.own_metrics.items() if reference in second.metrics}
    if first.attack == second.attack:
        labels[f"{ADVERSARIAL}/accuracy"] = "accuracy under attack"
        for metric in ("auroc", "ece"):
            labels[_by_strength(metric)[-1]] = f"{METRICS[metric].label} at strength {STRENGTHS[-1]}"
    if first.sampling and second.sampling and first.sampling.network == second.sampling.network:
        labels[f"{SAMPLES}/kid"] = "KID"
    for name in (name for name in labels if name in measured[one] and name in measured[other]):
        difference = measured[one][name] - measured[other][name]
        higher = {1: one, -1: other}.get(clear_sign(difference))
        verdict = f"higher for {higher}" if higher else "the data cannot tell them apart"
        yield [one, other, labels[name], cell_of(difference), verdict]


def _having(measured: Measured, metric: str) -> Measured:
    return {model: found for model, found in measured.items() if metric in found}
