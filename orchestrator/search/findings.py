"""What a sweep has to say in words: where it diverged, and why a model has no winner."""

from collections import Counter
from collections.abc import Collection, Iterator

from orchestrator.records.sweep import Trial
from orchestrator.search.scheduler import winners
from trainables.training.progress import short

CUTS = 30  # tried in each range, at most


def findings(models: Collection[str], trials: Collection[Trial]) -> list[str]:
    best, said = winners(models, trials), []
    for model in models:
        own = [trial for trial in trials if trial.model == model and trial.ended and not trial.repeat]
        said += [f"{model}: {sentence}" for sentence in (*_divergence(own), *_lack(own, best.get(model)))]
    return said


def _divergence(trials: list[Trial]) -> Iterator[str]:
    ran = [trial for trial in trials if trial.state != "failed"]
    troubled = {trial.id for trial in ran if trial.restarts or trial.state == "diverged"}
    if not troubled:
        return
    lost = sum(trial.state == "diverged" for trial in ran)
    count = f"{len(troubled)} of {len(ran)} trials diverged, of which {len(troubled) - lost} recovered."
    yield count + _where(ran, troubled)


def _where(trials: list[Trial], troubled: set[str]) -> str:
    """The one cut through one range that best parts the troubled trials from the others."""
    if not trials[0].params:
        return ""
    if len(troubled) == 1:  # some cut always sets one trial apart, and would mean nothing
        (params,) = (trial.params for trial in trials if trial.id in troubled)
        return f" It had {', '.join(f'{key} {short(value)}' for key, value in params.items())}."
    if len(troubled) == len(trials):
        return " No part of the ranges was safe."
    cuts = []
    for key in trials[0].params:
        values = [trial.params[key] for trial in trials if trial.id in troubled]
        numeric = all(type(trial.params[key]) in (int, float) for trial in trials)
        for value in values[:: 1 + len(values) // CUTS]:
            if numeric:
                cuts.append((f"{key} ≥ {value:.3g}", {trial.id for trial in trials if trial.params[key] >= value}))
                cuts.append((f"{key} ≤ {value:.3g}", {trial.id for trial in trials if trial.params[key] <= value}))
            else:
                cuts.append((f"{key} = {value}", {trial.id for trial in trials if trial.params[key] == value}))

    def contrast(inside: set[str]) -> float:
        return len(inside & troubled) / len(troubled) - len(inside - troubled) / (len(trials) - len(troubled))

    name, inside = max(cuts, key=lambda cut: contrast(cut[1]), default=("", set()))
    if contrast(inside) < 0.5:
        return " No single range explains which."
    return (
        f" With {name}, {len(inside & troubled)} of {len(inside)} did; "
        f"elsewhere, {len(troubled - inside)} of {len(trials) - len(inside)}."
    )


def _lack(trials: list[Trial], winner: Trial | None) -> Iterator[str]:
    if winner and winner.best and winner.best.stalled:
        yield "no trial's sampler reached the data, so the winner is a classifier but no density. Train for longer."
    if trials and not winner:
        states = ", ".join(f"{count} {state}" for state, count in Counter(trial.state for trial in trials).items())
        why = next((f"{t.id}: {t.reason}" for t in trials if t.reason), "No epoch had every term of the objective")
        yield f"no usable trial ({states}). {why.rstrip('.')}."
