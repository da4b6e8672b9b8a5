"""Which score of which model best tells the test images from foreign ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.blocks import Block, Caution, Fold, Objection, Plots, Table, Verdict, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import COLOURS, GREY, Plot, label
from orchestrator.report.entry import COMBINED, FLAGGING, LEADING, SMALLEST_LEAD, WEAK, Entry, clear_sign, having
from orchestrator.report.verdicts import VERBS, contest, leader, ranked, with_values
from orchestrator.report.words import decimal, listed, spelt

MOST_ROWS = 12  # of the ranking that are not folded
DRAWN = ("logpx", "combined")  # the scores that get a histogram, besides a model's own
RIVALS = {"classifier": "the plain classifier", "control": "the control"}  # of a JEM, by their kinds


@section("foreign", "Noticing foreign images")
def foreign(comparison: ModelComparison) -> Iterator[Block]:
    if not comparison.ood_sets:
        return
    yield Verdict(" ".join(_in_words(comparison)), f"Noticing foreign images ({listed(comparison.leading_sets)}).")
    yield Verdict(" ".join(_density_against_classifier(comparison)), "Does a JEM’s density help?")
    yield from map(Caution, _cautions(comparison))
    flagging = leader(comparison).estimates.get(FLAGGING)
    if flagging and flagging.value < WEAK:
        yield Objection(f"it hardly notices images of another kind (AUROC {decimal(flagging.value)})")

    yield from _tables(comparison)
    histograms = [
        Plot(
            f"{model.first_name} by {score}",
            f"{'log₁₀ of ' if score == 'combined' else ''}{score} (higher is more familiar)",
            "share of the set",
            partial(_draw_histograms, comparison, model, score),
        )
        for model in comparison.models
        for score in model.scores
        if score in (model.own_score, *DRAWN) and f"{LEADING}:{score}" in model.each[0]
    ]
    yield Fold("How the scores are spread", [Plots("scores", histograms)])


def _ranked_scores(entries: list[Entry]) -> list[tuple[Entry, str]]:
    """Each entry with each of its scores, the best on the leading sets first."""
    scored = [(entry, score) for entry in entries for score in entry.scores if f"{LEADING}:{score}" in entry.estimates]
    return sorted(scored, key=lambda pair: -_area(*pair))


def _area(entry: Entry, score: str) -> float:
    return entry.estimates[f"{LEADING}:{score}"].value


def _in_words(comparison: ModelComparison) -> Iterator[str]:
    """It leads with the score that a user of the model gets."""
    if not comparison.all_steered:
        sets = "a set" if len(comparison.leading_sets) == 1 else "sets"
        yield f"These figures are from {sets} that did not steer the search."
    if having(comparison.models, COMBINED):
        yield (
            f"By `combined`, {contest(comparison, FLAGGING)}"
            if ranked(comparison.models, FLAGGING)
            else "None is ranked."
        )
        yield f"By their own scores: {with_values(having(comparison.models, LEADING), LEADING)}."
        return
    yield contest(comparison, LEADING)
    for model, score in _ranked_scores(comparison.models)[:1]:
        own = max((one.estimates[LEADING].value for one in having(comparison.models, LEADING)), default=0)
        if _area(model, score) - own >= SMALLEST_LEAD:
            yield f"The best of all the models’ scores is {model.name}’s {score} ({decimal(_area(model, score))})."


def _density_against_classifier(comparison: ModelComparison) -> Iterator[str]:
    """The thesis's claim, against its strongest rivals: a plain classifier and a control, each by its best score."""
    jems = having([model for model in comparison.models if model.method == "jem"], f"{LEADING}:logpx")
    for jem, (kind, words) in product(jems, RIVALS.items()):
        for rival, score in _ranked_scores([model for model in comparison.models if model.method == kind])[:1]:
            lead = jem.estimates[f"{LEADING}:logpx"] - rival.estimates[f"{LEADING}:{score}"]
            yield (
                f"{jem.name}’s logpx ({decimal(_area(jem, 'logpx'))}) {VERBS[clear_sign(lead)]} {words}’s best score, "
                f"{rival.name}’s {score} ({decimal(_area(rival, score))}): the difference is {spelt(lead)}."
            )


def _cautions(comparison: ModelComparison) -> Iterator[str]:
    yield from comparison.seen_notes
    backwards = []
    for model in comparison.models:
        areas = {name: model.estimates.get(f"ood/{name}/{model.own_score}/auroc") for name in comparison.ood_sets}
        sets = [name for name, area in areas.items() if area and area.value < 0.5]
        if sets:
            backwards.append(f"{model.name}’s {model.own_score} on {listed(sets)}")
    if backwards:
        yield f"These find the foreign images more familiar than the test images: {'; '.join(backwards)}."
    if comparison.all_steered:
        yield "Every OOD set took part in the search, which flatters those metrics. Keep one for the test alone."


def _tables(comparison: ModelComparison) -> Iterator[Table]:
    """Every score on every set: in a ranking for the page, and model by model for programs."""
    uses = {True: "steered the search", False: "test only"}
    sets = [f"{name} ({uses[comparison.steered[name]]})" for name in comparison.ood_sets]
    sets += ["seen in training"] if comparison.seen_notes else []

    def row(entry: Entry, score: str, *more: object) -> list[object]:
        name = f"{score} (own)" if score == entry.own_score and not entry.baseline else score
        seen = [", ".join(entry.seen)] if comparison.seen_notes else []
        return [entry.name, name, *more, *entry.cells(comparison.ood_sets, "ood/", f"/{score}/auroc"), *seen]

    means = ["mean"] if len(comparison.leading_sets) > 1 else []
    ranking = enumerate(_ranked_scores([*comparison.models, *comparison.on_pixels]), 1)
    rows = [row(one, score, rank, *(one.cell(f"{LEADING}:{score}") for _ in means)) for rank, (one, score) in ranking]
    note = (
        f"AUROC for telling the test images from each foreign set, ranked on {listed(comparison.leading_sets)}. "
        "⚠ marks one under 0.5: that score finds the foreign images more familiar. "
        "The best of so many scores is a little flattered, since the test data picked it."
    )
    header = ["model", "score", "rank", *means, *sets]
    yield replace(comparison.table("ood-ranking", header, rows, "Every score of every model", note), unfolded=MOST_ROWS)

    rows = [row(entry, score) for entry in comparison.entries for score in entry.scores]
    yield Table("ood", ["model", "score", *sets], rows, "OOD AUROC of each model’s scores", on_page=False)


def _draw_histograms(comparison: ModelComparison, model: Entry, score: str, axes: Axes) -> None:
    test = model.first.results.test
    sets = [test.familiar.scores[score], *(test.foreign[name].scores[score] for name in comparison.ood_sets)]
    if score == "combined":  # a p-value, which is near 0 for most foreign images
        sets = [np.log10(scores.clip(min=1e-8)) for scores in sets]
    everything = np.concatenate(sets)
    low, high = np.quantile(everything[np.isfinite(everything)], [0.005, 0.995])
    edges = np.linspace(low, max(high, low + 1e-9), 31)
    familiar, *others = (np.histogram(scores.clip(edges[0], edges[-1]), edges)[0] / len(scores) for scores in sets)

    axes.stairs(familiar, edges, label="test images", color=GREY, fill=True, linewidth=0, alpha=0.5)
    for name, shares, colour in zip(comparison.ood_sets, others, cycle(COLOURS)):
        axes.stairs(shares, edges, label=label(name), color=colour, linewidth=1.4)
