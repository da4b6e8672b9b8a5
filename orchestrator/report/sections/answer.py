"""The answer, in a few plain sentences."""

from collections.abc import Iterator, Sequence

from orchestrator.report.results import LEADING, Entry, Results, is_clear
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.metric_names import METRICS, OOD_AUROC


def answer(results: Results) -> list[tuple[str, str]]:
    """Paragraphs, each with the words that lead it."""
    if not results.models:
        return [("", _untested(results))]
    paragraphs = [
        ("No better than a constant guess.", _guesses(results)),
        ("A baseline is better.", _losses(results)),
        ("Telling the classes apart.", _compared(results, "auroc")),
        ("Honest confidence.", _compared(results, "ece")),
        (f"Noticing foreign images ({_and(results.leading_sets)}).", _compared(results, LEADING)),
        ("Take care.", _cautions(results)),
    ]
    said = [(lead, " ".join(sentences)) for lead, sentences in paragraphs]
    return [(lead, text) for lead, text in said if text]


def _untested(results: Results) -> str:
    if results.record.state == "finished":
        return (
            "This sweep was stored without its test predictions, so its metrics have no intervals. "
            f"`jemsweep resume {results.records.name}` adds them, and trains nothing."
        )
    return "There is no answer yet: a model meets the test data only when its search has ended."


def _guesses(results: Results) -> Iterator[str]:
    for model in results.models:
        if model.guesses:
            predicted = set(model.first.results.test.familiar.probabilities.argmax(axis=1))
            if len(predicted) == 1:
                yield f"{model.first_name} gives every test image the class {results.record.classes[predicted.pop()]}."
            yield (
                f"{model.name} has {_valued(model, 'accuracy', 'an accuracy')}, "
                "and the data cannot tell it from always naming one class. It is not ranked."
            )


def _losses(results: Results) -> Iterator[str]:
    """For each headline metric, the models that the best baseline clearly beats."""
    for metric in results.headline:
        for baseline in _ranked(results, _rivals(results, metric), metric)[:1]:
            beaten = [model for model in _having(results.models, metric) if _beats(results, baseline, model, metric)]
            if beaten:
                better, worse = _listed([baseline], metric), _listed(beaten, metric)
                yield f"In {_label(metric)}, {better} beats {worse}."


def _compared(results: Results, metric: str) -> Iterator[str]:
    models = _having(results.models, metric)
    if not models:
        return
    if metric == LEADING and not results.steered(results.leading_sets[0]):
        yield f"{'That set' if len(results.leading_sets) == 1 else 'Those sets'} did not steer the search."
    if any(not model.guesses for model in models):
        yield from _contest(results, metric)
    guessing = [model for model in models if model.guesses]
    if guessing:
        yield f"Not ranked: {_listed(guessing, metric)}."
        if metric == "ece":
            yield "A constant guess can have a low ECE too."


def _contest(results: Results, metric: str) -> Iterator[str]:
    best, *others = _ranked(results, results.models, metric)
    behind = [other for other in others if _beats(results, best, other, metric)]
    alike = [other for other in others if not _beats(results, best, other, metric)]
    alone = others and others[0].estimates[metric].value != best.estimates[metric].value
    what = f"the best {_label(metric)}" if alone else f"an {_label(metric)}"
    yield f"{best.name} has {_valued(best, metric, what)}."
    if behind:
        yield f"It is clearly better than {_listed(behind, metric)}."
    if alike:
        yield f"The data cannot tell it apart from {_listed(alike, metric)}."
    for baseline in _ranked(results, _rivals(results, metric), metric)[:1]:
        rival = f"the best baseline, {_listed([baseline], metric)}"
        if _beats(results, best, baseline, metric):
            yield f"It beats {rival}."
        elif _beats(results, baseline, best, metric):
            yield f"It loses to {rival}."
        else:
            yield f"It is not clearly different from {rival}."


def _rivals(results: Results, metric: str) -> list[Entry]:
    """A temperature changes only confidence, so it competes in the ECE alone."""
    return results.baselines if metric == "ece" else results.on_pixels


def _ranked(results: Results, entries: Sequence[Entry], metric: str) -> list[Entry]:
    """The best first, without those that guess."""
    direction = results.headline[metric].direction
    earnest = [entry for entry in _having(entries, metric) if not entry.guesses]
    return sorted(earnest, key=lambda entry: -direction * entry.estimates[metric].value)


def _beats(results: Results, one: Entry, other: Entry, metric: str) -> bool:
    lead = one.estimates[metric] - other.estimates[metric]
    return is_clear(lead) and results.headline[metric].direction * lead.value > 0


def _label(metric: str) -> str:
    return METRICS[OOD_AUROC if metric == LEADING else metric].label


def _valued(entry: Entry, metric: str, what: str) -> str:
    mean = f", as the mean of {len(entry.runs)} trainings" if len(entry.runs) > 1 else ""
    return f"{what}{',' if what.startswith('the') else ' of'} {_spelt(entry.estimates[metric])}{mean}"


def _cautions(results: Results) -> Iterator[str]:
    for model in results.models:
        own = model.first.results.own_score
        areas = {name: model.estimates.get(f"ood/{name}/{own}/auroc") for name in results.ood_sets}
        backwards = [f"{name} ({area.value:.2f})" for name, area in areas.items() if area and area.value < 0.5]
        if backwards:
            yield f"{model.name} finds {_and(backwards)} more familiar than the test images: worse than guessing."
        if any(model.guessing) and not model.guesses:
            yield f"Of {model.name}'s repeats, {sum(model.guessing)} cannot be told from a constant guess."
    for baseline in _ranked(results, results.on_pixels, "accuracy")[:1]:
        level = baseline.estimates["accuracy"].value
        lower = [model for model in _having(results.models, "accuracy") if model.estimates["accuracy"].value < level]
        unclear = [model for model in lower if not _beats(results, baseline, model, "accuracy")]
        if unclear:
            better, worse = _listed([baseline], "accuracy"), _listed(unclear, "accuracy")
            yield f"In accuracy, {better} is ahead of {worse}, though not clearly."
    if results.ood_sets and results.steered(results.leading_sets[0]):
        yield "Every OOD set took part in the search, which flatters those metrics. Keep one for the test alone."
    single = [model.name for model in results.models if len(model.runs) == 1]
    if single:
        yield f"With one training of {_and(single)}, the intervals leave out the seed's luck. Set search.repeats."
    pairs = [model.name for model in results.models if len(model.runs) == 2]
    if pairs:
        yield f"Two trainings of {_and(pairs)} say little about the seed's luck, so the intervals are wide."
    waiting = [name for name in results.record.sweep.models if name not in [m.name for m in results.models]]
    if waiting:
        yield f"No test estimates for {_and(waiting)}."


def _having(entries: Sequence[Entry], metric: str) -> list[Entry]:
    return [entry for entry in entries if metric in entry.estimates]


def _spelt(estimate: Estimate) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(estimate.value, *estimate.interval())


def _listed(entries: Sequence[Entry], metric: str) -> str:
    return _and([f"{entry.name} ({entry.estimates[metric].value:.3f})" for entry in entries])


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
