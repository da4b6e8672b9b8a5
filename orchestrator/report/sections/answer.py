"""The first screen's short answer, its alarms and its one table. Its verdicts come from the other sections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.report.blocks import AlarmText, Answer, Block, Caution, Objection, Section, Table, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import COMBINED, FLAGGING, LEADING, SMALLEST_LEAD, having
from orchestrator.report.short_answer import Scored, numbers, short_answer
from orchestrator.report.verdicts import best_baseline, described, lead, leader, ranked, with_values
from orchestrator.report.words import listed, spelt
from search_spaces.durations import spoken

QUESTIONS = ("Which model?", "How sure?", "Any doubts?")
NEARLY = 0.02  # the AUROC by which a baseline may trail and still nearly equal a model


def in_short(comparison: ModelComparison, objections: Sequence[Objection]) -> Section:
    """The numbers at a threshold are those of the winner alone, since each repeat has a threshold of its own."""
    best = leader(comparison)
    rivals = {one.name: one.estimates["auroc"] for one in ranked(comparison.models, "auroc") if one is not best}
    scored = Scored(best.name, comparison.classes, best.table, best.estimates, best.thresholds)
    sentences = short_answer(scored, objections, rivals, best.guesses)
    counts = [*numbers(replace(scored, name=best.first_name, estimates=best.each[0])), comparison.thresholds_note]
    return Section("short", "", [*map(Answer, sentences, QUESTIONS), Answer(" ".join(counts), "In numbers.")])


@section("answer", "")
def answer(comparison: ModelComparison) -> Iterator[Block]:
    yield AlarmText(" ".join(_guesses(comparison)), "No better than a constant guess.")
    yield AlarmText(" ".join(_losses(comparison)), "A baseline is better.")
    for model in comparison.models:
        if any(model.guessing) and not model.guesses:
            yield Caution(f"Of {model.name}’s repeats, {sum(model.guessing)} cannot be told from a constant guess.")
    yield from map(Caution, near_losses(comparison))
    yield from _against_the_pixels(comparison)
    if few := [f"{name} ({patients:,})" for name, patients in comparison.fewer_labels.items()]:
        yield Caution(f"These have fewer labelled patients than the baselines: {listed(few, 12)}.")
    yield _headline(comparison)


def _guesses(comparison: ModelComparison) -> Iterator[str]:
    guessing = [model for model in comparison.models if model.guesses]
    for model in guessing:
        predicted = set(model.table.probabilities.argmax(axis=1))
        if len(predicted) == 1 and not comparison.multilabel:
            yield f"{model.first_name} gives every test image the class {comparison.classes[predicted.pop()]}."
        area = model.estimates["auroc"]
        if area.interval()[0] > 0.5:
            why = "but in one training or more it is within chance, or its probabilities hardly vary"
        else:
            why = "where one answer for every image scores 0.5"
        yield f"{model.name} has an AUROC of {spelt(area)}, {why}. It is not ranked."
    if guessing:
        yield "Check the labels, and that the training learnt anything."


def _against_the_pixels(comparison: ModelComparison) -> Iterator[Block]:
    best, baseline = leader(comparison), best_baseline(comparison, "auroc")
    if not baseline or best.guesses or best.name in comparison.fewer_labels:
        return
    simple = f"{with_values([baseline], 'auroc')} on the bare pixels"
    if lead(baseline, best, "auroc") > 0:
        yield Objection(f"{simple} does better", grave=True)
    elif best.estimates["auroc"].value - baseline.estimates["auroc"].value < NEARLY:
        yield Objection(f"{simple} does nearly as well or better, which is a warning sign")
        yield Caution(
            f"It is a warning sign that {simple} keeps up with {best.name}. Either the classes differ in something "
            "crude, such as brightness or framing, or the network has learnt little. Test it on another site’s images."
        )


def _losses(comparison: ModelComparison) -> Iterator[str]:
    """For each headline metric, the models that the best baseline clearly beats."""
    for metric in [FLAGGING if metric == LEADING else metric for metric in comparison.headline]:
        baseline = best_baseline(comparison, metric)
        rivals = having(comparison.baselines_rivals, metric)
        beaten = [one for one in rivals if baseline and lead(baseline, one, metric) > 0]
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
        lower = [one for one in having(comparison.baselines_rivals, metric) if one.estimates[metric].value < level]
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
    table = comparison.table("headline", header, rows, "The models on the test images", " ".join(_notes(comparison)))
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
    if LEADING in comparison.headline:
        yield f"OOD AUROC is by each model’s own score, over {listed(comparison.leading_sets)}."
        yield from comparison.seen_notes
