"""The answer in plain sentences: which model to use, how sure that is, what stands against it, and its numbers.

The report's first screen, `audit` and `evaluate` all say it in these words.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orchestrator.report.blocks import Objection
from orchestrator.report.entry import SMALLEST_LEAD, WEAK, clear_sign, is_a_constant_guess
from orchestrator.report.words import class_in_words, counted, decimal, ends, listed, spelt
from trainables.data.sheets.words import is_healthy
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.operating_points import threshold_text
from trainables.evaluation.table import PredictionTable

AT_THRESHOLD = ("sensitivity", "specificity")
MOST_CLASSES = 3  # that each get a sentence
MOST_OBJECTIONS = 4  # that are spelt out


@dataclass(frozen=True)
class Scored:
    """One model on one labelled set."""

    name: str
    classes: Sequence[str]
    table: PredictionTable
    estimates: Mapping[str, Estimate]  # with classes by their numbers
    thresholds: np.ndarray


class ShortAnswer(NamedTuple):
    """One sentence each."""

    which: str
    how_sure: str
    against: str


def short_form(scored: Scored, objections: Sequence[Objection] = ()) -> list[str]:
    """For a terminal, a line each."""
    guesses = is_a_constant_guess(scored.table, scored.estimates)
    return [*short_answer(scored, objections, {}, guesses), *numbers(scored)]


def short_answer(
    scored: Scored, objections: Sequence[Objection], rivals: Mapping[str, Estimate], guesses: bool
) -> ShortAnswer:
    """`rivals` has the AUROCs of the other models that are ranked, the highest first."""
    area = scored.estimates.get("auroc")
    objections = sorted([*_of_the_auroc(area, guesses), *objections], key=lambda objection: not objection.grave)
    is_doubted = any(objection.grave for objection in objections)
    if not area:
        verdict = f"Do not rely on {scored.name} yet, and it" if is_doubted else scored.name
        which = f"{verdict} is only half tested here: images that all have one label show only one kind of error."
        return ShortAnswer(which, "The brackets below hold 95% intervals.", _against(objections))
    leads = {name: area - other for name, other in rivals.items()}
    return ShortAnswer(_which(scored, guesses, is_doubted, leads), _how_sure(area, leads), _against(objections))


def numbers(scored: Scored) -> Iterator[str]:
    """How many images and patients, and the sensitivity and specificity for the disease."""
    yield f"It was tested on {images_and_patients(scored.table)}."
    diseases = diseases_in(scored.table, scored.classes)
    judged = [n for n in diseases if any(f"{metric}/{n}" in scored.estimates for metric in AT_THRESHOLD)]
    yield from _on_average(scored) if len(judged) > MOST_CLASSES else (_at_its_threshold(scored, n) for n in judged)


def diseases_in(table: PredictionTable, classes: Sequence[str]) -> Sequence[int]:
    """The classes or findings that are to be found: the positive one, or else all but the healthy."""
    numbers = table.headline or table.reported
    return [number for number in numbers if not is_healthy(classes[number])] or numbers


def images_and_patients(table: PredictionTable) -> str:
    """With as many patients as images, the patients may simply not be known."""
    patients = len(np.unique(table.ground_truth.patients))
    of = " of" if patients < len(table) else ", counted as"
    return f"{counted(len(table), 'image')}{of} {counted(patients, 'patient')}"


def _of_the_auroc(area: Estimate | None, guesses: bool) -> Iterator[Objection]:
    if not area:
        return
    if guesses:
        yield Objection("it is no better than a constant guess", grave=True)
    elif not area.interval()[0] > 0.5:
        yield Objection("the test patients are too few to rule out luck", grave=True)
    elif area.value < WEAK:
        yield Objection("it tells the images apart only weakly")


def _which(scored: Scored, guesses: bool, is_doubted: bool, leads: Mapping[str, Estimate]) -> str:
    name, table, area = scored.name, scored.table, decimal(scored.estimates["auroc"].value)
    if len(table.ranked) == 1:
        disease = class_in_words(scored.classes[table.ranked[0]])
        meaning = f"the chance that it scores an image with {disease} above one without"
    else:
        kind = "a finding" if table.task.multilabel else "a class"
        meaning = f"the mean chance that it scores an image with {kind} above one without"
    figure = f"an AUROC of {area} ({meaning}, where 0.5 is guessing)"
    if guesses:
        return f"Use no model here: {name} has {figure}."
    alike = [rival for rival, lead in leads.items() if clear_sign(lead) <= 0]
    if is_doubted and leads:
        others = f" (or {listed(alike, 4, 'or')}, which the data cannot tell from it)" if alike else ""
        return f"Take {name}{others}, but do not rely on it yet, although it has {figure}."
    if is_doubted:
        return f"Do not rely on {name} yet, although it has {figure}."
    if alike:
        return f"Use {name} or, as the data cannot tell them apart, {listed(alike, 4, 'or')}: {name} has {figure}."
    return f"The model to use is {name}, with {figure}."


def _how_sure(area: Estimate, leads: Mapping[str, Estimate]) -> str:
    low, high = area.interval()
    if math.isnan(low):
        return "One patient cannot show how sure that is."
    said = f"For patients like these, that AUROC lies between {decimal(low)} and {decimal(high)} with 95% confidence"
    if not leads:
        return f"{said}."
    rival, lead = next(iter(leads.items()))
    if abs(lead.value) < SMALLEST_LEAD:
        return f"{said}, and differs from that of {rival} by less than {SMALLEST_LEAD}."
    verdict = "more than chance" if clear_sign(lead) > 0 else "no more than chance could give"
    return f"{said}, and its lead over {rival} is {spelt(lead)}, which is {verdict}."


def _against(objections: Sequence[Objection]) -> str:
    clauses = list(dict.fromkeys(objection.text for objection in objections if objection.text))
    if not clauses:
        return "No check here speaks against trusting it, but images from another hospital may."
    more = len(clauses) - MOST_OBJECTIONS
    rest = f"; and {counted(more, 'more point')}, given below" if more > 0 else ""
    return f"Against trusting it: {'; '.join(clauses[:MOST_OBJECTIONS])}{rest}."


def _at_its_threshold(scored: Scored, number: int) -> str:
    called, positive = scored.table.called(number, scored.thresholds), scored.table.against_rest(number).positive
    assert called is not None
    disease, said = class_in_words(scored.classes[number]), []
    for metric, verb, side, right, words in (
        ("sensitivity", "finds", positive, called, "with"),
        ("specificity", "clears", ~positive, ~called, "without"),
    ):
        if share := scored.estimates.get(f"{metric}/{number}"):
            count = f"{right[side].sum():,} of the {counted(int(side.sum()), 'image')} {words} {disease}"
            said.append(f"{verb} {count} ({metric} {decimal(share.value)}, {ends(*share.interval())})")
    threshold = threshold_text(scored.thresholds[number])
    return f"At a threshold of {threshold}, {scored.name} {', and '.join(said)}."


def _on_average(scored: Scored) -> Iterator[str]:
    kind = "finding" if scored.table.task.multilabel else "class"
    for metric, meaning in (
        ("sensitivity", f"the share of the images with a {kind} that it finds"),
        ("specificity", "the share of the others that it clears"),
    ):
        each = {name: scored.estimates.get(f"{metric}/{number}") for number, name in enumerate(scored.classes)}
        order = sorted((share.value, name) for name, share in each.items() if share)
        if order:
            (lowest, hardest), mean = order[0], spelt(scored.estimates[metric])
            yield f"Its {metric}, {meaning}, is {mean} on average, and lowest for {hardest} at {decimal(lowest)}."
