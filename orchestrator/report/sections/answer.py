"""The answer, in a few plain sentences."""

from collections.abc import Iterator, Sequence

from orchestrator.report.results import LEADING, Entry, Results, is_clear
from trainables.evaluation.bootstrap import Estimate


def answer(results: Results) -> list[tuple[str, str]]:
    """Paragraphs, each with the words that lead it."""
    if not results.models:
        return [("", _untested(results))]
    questions = {
        "auroc": "Telling the classes apart.",
        "ece": "Honest confidence.",
        LEADING: f"Noticing foreign images ({_and(results.leading_sets)}).",
    }
    asked = [metric for metric in questions if _having(results.models, metric)]
    said = [(questions[metric], " ".join(_compared(results, metric))) for metric in asked]
    return said + [("Take care.", cautions) for cautions in [" ".join(_cautions(results))] if cautions]


def _untested(results: Results) -> str:
    if results.record.state == "finished":
        return (
            "This sweep was stored without its test predictions, so its metrics have no intervals. "
            f"`jemsweep resume {results.records.name}` adds them, and trains nothing."
        )
    return "There is no answer yet: a model meets the test data only when its search has ended."


def _compared(results: Results, metric: str) -> Iterator[str]:
    name, sign = {"auroc": ("AUROC", 1), "ece": ("ECE", -1), LEADING: ("OOD AUROC", 1)}[metric]

    def ranked(entries: Sequence[Entry]) -> list[Entry]:
        return sorted(_having(entries, metric), key=lambda entry: -sign * entry.estimates[metric].value)

    best, *others = ranked(results.models)
    own = best.estimates[metric]
    alike = [other for other in others if not is_clear(own - other.estimates[metric])]
    yield f"{best.name} has {'the best' if others else 'an'} {name}{',' if others else ' of'} {_spelt(own)}."
    if behind := [other for other in others if all(other is not one for one in alike)]:
        yield f"It is clearly better than {_listed(behind, metric)}."
    if alike:
        yield f"The data cannot tell it apart from {_listed(alike, metric)}."
    for baseline in ranked(results.baselines if metric == "ece" else results.on_pixels)[:1]:
        lead, rival = own - baseline.estimates[metric], f"the best baseline, {_listed([baseline], metric)}"
        if not is_clear(lead):
            yield f"It is not clearly different from {rival}."
        else:
            yield f"It {'beats' if sign * lead.value > 0 else 'loses to'} {rival}."


def _cautions(results: Results) -> Iterator[str]:
    for model in results.models:
        own = model.first.results.own_score
        areas = {name: model.estimates.get(f"ood/{name}/{own}/auroc") for name in results.ood_sets}
        if backwards := [f"{name} ({area.value:.2f})" for name, area in areas.items() if area and area.value < 0.5]:
            yield f"{model.name} finds {_and(backwards)} more familiar than the test images: worse than guessing."
    if results.ood_sets and results.steered(results.leading_sets[0]):
        yield "Every OOD set took part in the search, which flatters those metrics. Keep one for the test alone."
    if single := [model.name for model in results.models if len(model.runs) == 1]:
        yield f"With one training of {_and(single)}, the intervals leave out the seed's luck. Set search.repeats."
    if pairs := [model.name for model in results.models if len(model.runs) == 2]:
        yield f"Two trainings of {_and(pairs)} say little about the seed's luck, so the intervals are wide."
    if waiting := [name for name in results.record.sweep.models if name not in [m.name for m in results.models]]:
        yield f"No test estimates for {_and(waiting)}."


def _having(entries: Sequence[Entry], metric: str) -> list[Entry]:
    return [entry for entry in entries if metric in entry.estimates]


def _spelt(estimate: Estimate) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(estimate.value, *estimate.interval())


def _listed(entries: Sequence[Entry], metric: str) -> str:
    return _and([f"{entry.name} ({entry.estimates[metric].value:.3f})" for entry in entries])


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
