"""What a search has to say in words. Each finding ends in a setting to try, written as an override."""

import math
import shlex
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import revisions
from orchestrator.search.ranking import ranked, winners
from orchestrator.search.verdicts import verdicts
from search_spaces.ranges import Choice, Interval, Space
from search_spaces.schema import SweepConfig
from trainables.errors import InputError
from trainables.training.progress import short

CUTS = 30  # tried in each range, at most
END = 0.2  # the share of a range that counts as its end
FEWEST = 4  # trials from which a trend along a range is read, and two for each range that was searched


@dataclass(frozen=True)
class _Search:
    """One model's search, as far as it has come."""

    model: str
    space: Space
    trials: list[Trial]  # that have ended
    winner: Trial | None

    def values(self, key: str) -> list[Any]:
        """A setting's value in each trial, searched or not. Empty if the method has no such setting."""
        fixed = getattr(next(self.space.boundary_settings()), key, None)
        return [value for trial in self.trials if (value := trial.params.get(key, fixed)) is not None]

    def advice(self, key: str, value: Any) -> str:
        override = f"models.{self.model}.{key}={_typed(value)}"
        return f"Try {shlex.quote(override)}."


def findings(record: SweepRecord, trials: Collection[Trial]) -> list[str]:
    """How each winner came to win, and then the advice."""
    return [*verdicts(record, trials), *advice(record, trials)]


def advice(record: SweepRecord, trials: Collection[Trial]) -> list[str]:
    best, said = winners(record, trials), []
    for name, model in record.sweep.models.items():
        own = [trial for trial in trials if trial.model == name and trial.ended and trial.searched]
        # Advice is about the settings as they are now, so it rests on the trials that still fit them.
        search = _Search(name, model.space, revisions.fitting(record, own) if record.changes else own, best.get(name))
        sentences = [
            one for finding in (_divergence, _stalled, _still_improving, _at_an_end) for one in finding(search)
        ]
        if own and not ranked(own):
            sentences.append(_no_winner(own))
        said += [f"{name}: {sentence}" for sentence in sentences]
    return said + before_start(record)


def before_start(record: SweepRecord) -> list[str]:
    """The findings that need no trial."""
    return long_warm_ups(record.sweep, record.overview.get("splits", {}).get("train", {}).get("images"))


def long_warm_ups(sweep: SweepConfig, images: int | None = None) -> list[str]:
    """Without the number of training images, it can judge only the models that set `epoch_steps`."""
    said = []
    for name, model in sweep.models.items():
        for settings in model.space.boundary_settings():
            if "warmup" in settings.ignored() or not (images or settings.epoch_steps):
                continue
            steps = settings.epochs * settings.steps(round((images or 0) * model.data.fraction))
            if settings.warmup > steps:
                remedy = _Search(name, model.space, [], None).advice("warmup", steps // 10)
                said.append(
                    f"{name}: the warm-up of {settings.warmup:,} steps is longer than the training of {steps:,}, "
                    f"so the learning rate never reaches lr. {remedy}"
                )
                break
    return said


def _divergence(search: _Search) -> Iterator[str]:
    ran = [trial for trial in search.trials if trial.state != "failed"]
    troubled = [trial for trial in ran if trial.restarts or trial.state == "diverged"]
    if not troubled:
        return
    recovered = sum(trial.state != "diverged" for trial in troubled)
    count = f"{len(troubled)} of {len(ran)} trials diverged, of which {recovered} recovered."
    yield " ".join(filter(None, [count, _where(ran, {trial.id for trial in troubled}), _remedy(search, troubled)]))


def _where(trials: list[Trial], troubled: set[str]) -> str:
    """The one cut through one range that best parts the troubled trials from the others."""
    searched = [key for key in trials[0].params if all(key in trial.params for trial in trials)]
    if not searched:
        return ""
    if len(troubled) == 1:  # some cut always sets one trial apart, and would mean nothing
        (params,) = (trial.params for trial in trials if trial.id in troubled)
        return f"It had {', '.join(f'{key} {short(value)}' for key, value in params.items())}."
    if len(troubled) == len(trials):
        return "No part of the ranges was safe."
    cuts = []
    for key in searched:
        values = [trial.params[key] for trial in trials if trial.id in troubled]
        numeric = all(_is_number(trial.params[key]) for trial in trials)
        for value in values[:: 1 + len(values) // CUTS]:
            if numeric:
                cuts.append((f"{key} ≥ {value:.3g}", {trial.id for trial in trials if trial.params[key] >= value}))
                cuts.append((f"{key} ≤ {value:.3g}", {trial.id for trial in trials if trial.params[key] <= value}))
            else:
                cuts.append((f"{key} = {value}", {trial.id for trial in trials if trial.params[key] == value}))

    def contrast(inside: set[str]) -> float:
        return len(inside & troubled) / len(troubled) - len(inside - troubled) / (len(trials) - len(troubled))

    name, inside = max(cuts, key=lambda cut: contrast(cut[1]))
    if contrast(inside) < 0.5:
        return "No single range explains which."
    return (
        f"With {name}, {len(inside & troubled)} of {len(inside)} did; "
        f"elsewhere, {len(troubled - inside)} of {len(trials) - len(inside)}."
    )


def _remedy(search: _Search, troubled: list[Trial]) -> str:
    """The guard's own order: first a slope penalty, and then a lower learning rate."""
    penalties = search.values("slope_penalty")
    if penalties and not any(penalties):
        return f"slope_penalty is 0. {search.advice('slope_penalty', 1)}"
    span = search.space.ranges.get("lr")
    safer = min(trial.params.get("lr", next(search.space.boundary_settings()).lr) for trial in troubled) / 2
    if isinstance(span, Interval) and span.min < _rounded(safer) < span.max:
        return search.advice("lr.max", safer)
    return search.advice("lr", safer)


def _stalled(search: _Search) -> Iterator[str]:
    if search.winner and search.winner.best and search.winner.best.stalled:
        longer = search.advice("epochs", 3 * next(search.space.boundary_settings()).epochs)
        yield f"no trial's sampler reached the data, so the winner is a classifier but no density. {longer}"


def _no_winner(trials: list[Trial]) -> str:
    states = ", ".join(f"{count} {state}" for state, count in Counter(trial.state for trial in trials).items())
    why = next((f"{t.id}: {t.reason}" for t in trials if t.reason), "No epoch had every term of the objective")
    return f"no usable trial ({states}). {why.rstrip('.')}."


def _still_improving(search: _Search) -> Iterator[str]:
    finished = [trial for trial in search.trials if trial.state == "finished" and trial.best and not trial.best.stalled]
    epochs = next(search.space.boundary_settings()).epochs
    if finished and epochs > 1 and all(trial.best and trial.best.number == epochs for trial in finished):
        yield f"the best epoch was always the last, so it may still improve. {search.advice('epochs', 2 * epochs)}"


def _at_an_end(search: _Search) -> Iterator[str]:
    """The ranges at whose end the winner lies, with the better trials leaning the same way."""
    winner = search.winner
    scores = {trial.id: trial.best.standing for trial in search.trials if trial.best}
    enough = len(scores) >= max(FEWEST, 2 * len(search.space.ranges))
    if not winner or not enough or len(set(scores.values())) <= len(scores) / 2:  # ties show no trend
        return
    best_first = sorted((t for t in search.trials if t.id in scores), key=lambda trial: scores[trial.id], reverse=True)
    for key, span in search.space.ranges.items():
        places = {
            trial.id: place for trial in best_first if (place := _place(span, trial.effective.get(key))) is not None
        }
        if len(places) < FEWEST or winner.id not in places:
            continue
        in_order, half = list(places.values()), len(places) // 2
        lean = fmean(in_order[:half]) - fmean(in_order[-half:])
        upper = lean > 0
        from_end = 1 - places[winner.id] if upper else places[winner.id]
        wider = _wider(search, key, upper) if abs(lean) >= END and from_end <= END else None
        if wider:
            end = "upper" if upper else "lower"
            yield f"the best values of {key} lie at its range's {end} end ({short(winner.effective[key])}). {wider}"


def _place(span: Interval | Choice, value: Any) -> float | None:
    """From 0 at the range's lower end to 1 at its upper. None outside it, and where it has no inside."""
    if not _is_number(value) or not all(map(_is_number, span.limits)):
        return None
    if isinstance(span, Choice):
        values = sorted(span.values)
        return values.index(value) / (len(values) - 1) if len(values) > 2 and value in values else None
    if not span.min <= value <= span.max:
        return None
    scale = math.log if span.log else float
    return (scale(value) - scale(span.min)) / (scale(span.max) - scale(span.min))


def _wider(search: _Search, key: str, upper: bool) -> str | None:
    """Advice to move one end of a range outwards, unless the setting can go no further."""
    space, span = search.space, search.space.ranges[key]
    end = max(span.limits) if upper else min(span.limits)
    factor = 3 if isinstance(span, Interval) and span.log else 2
    further = _rounded(end * factor if upper else end / factor)
    step = space.step(key)
    if step:
        further = round(further / step) * step
    if further <= end if upper else further >= end:
        return None
    try:
        space.settings(next(space.pairwise_params()) | {key: further})
    except InputError:
        return None
    if isinstance(span, Choice):
        return search.advice(f"{key}.values", sorted([*span.values, further]))
    return search.advice(f"{key}.{'max' if upper else 'min'}", further)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}") if isinstance(value, float) else value


def _typed(value: Any) -> str:
    """As it is written in an override."""
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(_rounded(value))
