"""The first screen's alarms and its one table. The verdicts between them come from the other sections."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.report.blocks import AlarmText, Block, Caution, Table, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import COMBINED, FLAGGING, LEADING, having
from orchestrator.report.verdicts import best_baseline, described, lead, with_values
from orchestrator.report.words import listed, spelt
from search_spaces.durations import spoken

SMALLEST_LEAD = 0.001  # that three decimal places can show


@section("answer", "")
def answer(comparison: ModelComparison) -> Iterator[Block]:
    yield AlarmText(" ".join(_guesses(comparison)), "No better than a constant guess.")
    yield AlarmText(" ".join(_losses(comparison)), "A baseline is better.")
    for model in comparison.models:
        if any(model.guessing) and not model.guesses:
            yield Caution(f"Of {model.name}’s repeats, {sum(model.guessing)} cannot be told from a constant guess.")
    yield from map(Caution, near_losses(comparison))
    yield _headline(comparison)


def _guesses(comparison: ModelComparison) -> Iterator[str]:
    for model in comparison.models:
        if not model.guesses:
            continue
        if comparison.multilabel:
            yield f"The data cannot tell {model.name} from giving every image the same answer. It is not ranked."
            continue
        predicted = set(model.table.probabilities.argmax(axis=1))
        if len(predicted) == 1:
            yield f"{model.first_name} gives every test image the class {comparison.classes[predicted.pop()]}."
        yield (
            f"{model.name} has an accuracy of {spelt(model.estimates['accuracy'])}, "
            "and the data cannot tell it from always naming one class. It is not ranked."
        )


def _losses(comparison: ModelComparison) -> Iterator[str]:
    """For each headline metric, the models that the best baseline clearly beats."""
    for metric in [FLAGGING if metric == LEADING else metric for metric in comparison.headline]:
        baseline = best_baseline(comparison, metric)
        beaten = [one for one in having(comparison.models, metric) if baseline and lead(baseline, one, metric) > 0]
        if baseline and beaten:
            better, worse = with_values([baseline], metric), with_values(beaten, metric)
            by = " by `combined`" if metric == FLAGGING and COMBINED in comparison.headline else ""
            yield f"In {described(metric).label}{by}, {better} beats {worse}."


def near_losses(comparison: ModelComparison) -> Iterator[str]:
    """Where the best baseline classifies better than a model, but the data cannot be sure of it."""
    for metric in [name for name in ("auroc", "accuracy") if name in comparison.headline]:
        baseline = best_baseline(comparison, metric)
        if not baseline:
            continue
        level = baseline.estimates[metric].value - SMALLEST_LEAD
        lower = [model for model in having(comparison.models, metric) if model.estimates[metric].value < level]
        unclear = [model for model in lower if not lead(baseline, model, metric)]
        if unclear:
            better, worse = with_values([baseline], metric), with_values(unclear, metric)
            yield f"In {described(metric).label}, {better} is ahead of {worse}, though not clearly."


def _headline(comparison: ModelComparison) -> Table:
    """To fit the screen, the page shows only the baselines that are best in some metric."""
    metrics, entries = comparison.headline, [entry for entry in comparison.entries if entry.estimates]
    strongest = [best_baseline(comparison, metric) for metric in metrics]
    header = ["model", *(described(LEADING).label if metric == LEADING else name for metric, name in metrics.items())]
    rows: list[list[object]] = [[one.name, *(one.cell(metric, winner=True) for metric in metrics)] for one in entries]
    headings = dict(zip(header[1:], metrics.values(), strict=True))
    if comparison.models[0].trials:
        header += ["trainings", "parameters", "training time"]
        for row, entry in zip(rows, entries, strict=True):
            row += [len(entry.runs), entry.first.parameters, entry.first.seconds and spoken(entry.first.seconds)]
    weaker = frozenset(entry.name for entry in entries if entry.baseline and entry not in strongest)
    table = comparison.table("headline", header, rows, note=" ".join(_notes(comparison)))
    return replace(table, headings=headings, csv_only=weaker)


def _notes(comparison: ModelComparison) -> Iterator[str]:
    if comparison.is_repeated:
        yield "Test metrics, as the mean over a model’s trainings, with 95% intervals over patients and trainings."
        yield "“Winner” is the winner’s own value, which is what MLflow gives."
    else:
        yield "Test metrics, with 95% intervals over patients."
    if comparison.multilabel:
        yield "Each is a mean over the findings."
    if comparison.positive:
        yield f"The positive class is {comparison.positive}."
    if comparison.baselines:
        yield "The best baselines are in grey."
    yield "ECE is the calibration error: lower is better."
    if LEADING in comparison.headline:
        yield f"OOD AUROC is by each model’s own score, over {listed(comparison.leading_sets)}."
    if COMBINED in comparison.headline:
        yield "`combined` is the score by which `predict` flags."
