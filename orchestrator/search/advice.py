"""What a search has to say in words. Each rule is a function that yields its sentences about one model's search."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from operator import eq, ge, itemgetter, le
from statistics import fmean, stdev
from typing import Any

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking, revisions
from orchestrator.search.noise import standard_error
from search_spaces.problems import past_limits
from search_spaces.ranges import Choice, Interval
from search_spaces.schema import SweepConfig
from trainables.errors import InputError, some
from trainables.training.progress import short

CUTS = 30  # tried in each range, at most
END = 0.2  # the share of a range that counts as its end
FEWEST = 4  # trials from which a trend along a range is read, and two for each range that was searched
LISTED = 8  # trials that a sentence names


class _Search:
    """One model's search, as far as it has come."""

    def __init__(self, record: SweepRecord, name: str, trials: Collection[Trial]) -> None:
        self.record = record
        self.name = name
        self.model = record.sweep.models[name]
        self.settings = self.model.space.settings(self.model.space.first)  # for the values that are not searched
        self.trials = [trial for trial in trials if trial.model == name]
        self.ended = [trial for trial in self.trials if trial.ended and trial.searched]
        # Advice is about the settings as they are now, so it rests on the trials that still fit them.
        self.fitting = revisions.fitting(record, self.ended) if record.changes else self.ended
        self.winner = ranking.winners(record, self.trials).get(name)


def verdicts(record: SweepRecord, trials: Collection[Trial]) -> list[str]:
    """How each winner came to win."""
    return _said(record, trials, _earlier_objective, _requirements, _front, _choice)


def advice(record: SweepRecord, trials: Collection[Trial]) -> list[str]:
    """What to try next, written as overrides."""
    return _said(record, trials, _divergence, _stalled, _still_improving, _at_an_end, _no_winner) + before_start(record)


def _said(record: SweepRecord, trials: Collection[Trial], *rules: Callable[[_Search], Iterator[str]]) -> list[str]:
    searches = [_Search(record, name, trials) for name in record.sweep.models]
    return [f"{search.name}: {sentence}" for search in searches for rule in rules for sentence in rule(search)]


def before_start(record: SweepRecord) -> list[str]:
    """The advice that needs no trial."""
    return long_warm_ups(record.sweep, record.overview.get("splits", {}).get("train", {}).get("images"))


def long_warm_ups(sweep: SweepConfig, images: int | None = None) -> list[str]:
    """Without the number of training images, it can judge only the models that set `epoch_steps`."""
    said = []
    for name, model in sweep.models.items():
        for settings in model.space.pairwise_settings():
            if "warmup" in settings.ignored() or not (images or settings.epoch_steps):
                continue
            steps = settings.epochs * settings.steps(round((images or 0) * model.data.fraction))
            if settings.warmup > steps:
                remedy = _try(name, "warmup", steps // 10)
                said.append(
                    f"{name}: the warm-up of {settings.warmup:,} steps is longer than the training of {steps:,}, "
                    f"so the learning rate never reaches lr. {remedy}"
                )
                break
    return said


def _earlier_objective(search: _Search) -> Iterator[str]:
    earlier = [one for one in search.trials if one.epochs and revisions.has_earlier_objective(search.record, one)]
    if pruned := [trial.id for trial in earlier if trial.state == "pruned"]:
        yield f"stopped early under an earlier objective: {some(pruned, LISTED)}."
    if scored := [trial.id for trial in earlier if trial.best]:
        yield (
            "scored under the present objective, but at the epoch that was best under an earlier one, since only "
            f"its weights were kept: {some(scored, LISTED)}."
        )
    if unscored := [trial.id for trial in earlier if trial.weights and not trial.best]:
        yield f"unable to win, since they lack a metric of the present objective: {some(unscored, LISTED)}."


def _requirements(search: _Search) -> Iterator[str]:
    """Speaks if no trial meets `require`, or if the one that was chosen by hand does not."""
    unmet = {trial.best.unmet: trial for trial in search.ended if trial.best}
    nearest = search.winner or (unmet[min(unmet)] if unmet else None)
    if not nearest or not nearest.best or not nearest.best.unmet:
        return
    missed = []
    for metric, (low, high) in search.model.require.items():
        value = nearest.best.metrics.get(metric)
        if value is None:
            missed.append(f"no {metric}")
        elif not low <= value <= high:
            missed.append(f"{metric} {value:.4f}, " + (f"below {low:g}" if value < low else f"above {high:g}"))
    if search.winner:
        yield f"the winner {nearest.id} does not meet `require`: it has {'; '.join(missed)}."
    else:
        yield (
            f"no trial meets `require`, so none has won. The nearest is {nearest.id}, with {'; '.join(missed)}. Relax "
            f"`require`, or take that one with `jemsweep finish {search.record.sweep.name} --winner {nearest.id}`."
        )


def _front(search: _Search) -> Iterator[str]:
    """Names the Pareto front, and the metrics in which those of its trials that may win differ by mere chance."""
    front = ranking.front_of(search.model, search.ended) if search.model.pareto else []
    if not front:
        return
    yield f"the Pareto front of {', '.join(search.model.objective)} has {some([one.id for one in front], LISTED)}."
    epochs = [trial.best.metrics for trial in ranking.candidates(search.model, front) if trial.best]
    for name in search.model.objective if len(epochs) > 1 else ():
        values, noise = [metrics[name] for metrics in epochs], standard_error(search.record, epochs[0], name)
        if noise and 0 < (width := max(values) - min(values)) <= noise:
            yield (
                f"the front's range in {name} is within the noise: {width:.4f}, where the validation set's size "
                f"alone gives ± {noise:.4f}. Try moving it from the objective to `require`."
            )


def _choice(search: _Search) -> Iterator[str]:
    """Who chose the winner, and whether it was a close call. It speaks once the search and its repeats have ended."""
    record, winner = search.record, search.winner
    if not winner or not all(trial.ended or trial.fold for trial in search.trials):
        return
    finalists = ranking.finalists(record, search.name, search.trials)
    if record.chosen.get(search.name) == winner.id:
        own = finalists[0].trial.id if finalists else "none"
        agrees = "the same" if own == winner.id else own
        yield f"{winner.id} was made the winner by hand. The search would choose {agrees}."
        return
    best, *others = ranking.candidates(search.model, search.ended)
    if len(finalists) > 1 and len(finalists[0].epochs) > 1:
        yield from _among_finalists(finalists, best)
    elif others and search.model.pareto:
        finish = f"jemsweep finish {record.sweep.name} --winner {others[0].id}"
        yield f"{best.id} is the most balanced trial of the front. `{finish}` would take the next."
    elif others and others[0].standing[0] == best.standing[0]:  # or else the second has stalled
        lead, noise = best.standing[1] - others[0].standing[1], _standard_error(search, best)
        if lead <= noise:
            how = f"{lead:.4f}, where the validation set's size alone gives ± {noise:.4f}" if lead else "they tie"
            yield f"the lead of {best.id} over {others[0].id} is within the noise: {how}. Try search.finalists=3."
    before = record.changes[-1].winners.get(search.name) if record.changes else None
    if before and before != winner.id:
        yield f"the winner changed from {before} to {winner.id} after the sweep was last changed."


def _among_finalists(finalists: list[ranking.Finalist], first_seen: Trial) -> Iterator[str]:
    best, second = finalists[:2]
    what = "worst shortfalls in the mean" if best.shortfalls else "mean objectives"
    figures = ", ".join(f"{one.trial.id} {max(one.shortfalls, default=one.mean):.4f}" for one in finalists)
    yield f"the finalists' {what} over {len(best.epochs)} trainings each are {figures}."
    if first_seen.id != best.trial.id:
        yield f"the winner changed from {first_seen.id} to {best.trial.id} when the finalists were repeated."
    if second.flawed > best.flawed:
        yield f"{second.flawed} of the trainings of {second.trial.id} diverged, stalled or missed `require`."
    elif not best.shortfalls and len(best.scores) == len(second.scores) == len(best.epochs):
        lead, margin = paired_lead(best.scores, second.scores)
        if lead <= margin:
            yield (
                f"the lead of {best.trial.id} over {second.trial.id} is within the noise: {lead:.4f} ± {margin:.4f}, "
                "as a 95% interval over their trainings."
            )


def paired_lead(scores: list[float], others: list[float]) -> tuple[float, float]:
    """The mean difference, and half of its 95% interval. Repeats of one number share their validation patients."""
    from scipy.special import stdtrit  # here, so that `status` seldom needs SciPy

    differences = [score - other for score, other in zip(scores, others, strict=True)]
    count = len(differences)
    return fmean(differences), float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)


def _standard_error(search: _Search, trial: Trial) -> float:
    """Of the trial's objective, as far as the validation set's size tells it."""
    metrics, terms = trial.best.metrics if trial.best else {}, search.model.objective.items()
    errors = [weight * (standard_error(search.record, metrics, name) or 0) for name, weight in terms if name in metrics]
    return math.hypot(*errors)


def _divergence(search: _Search) -> Iterator[str]:
    ran = [trial for trial in search.fitting if trial.state != "failed"]
    if troubled := [trial for trial in ran if trial.restarts or trial.state == "diverged"]:
        recovered = sum(trial.state != "diverged" for trial in troubled)
        count = f"{len(troubled)} of {len(ran)} trials diverged, of which {recovered} recovered."
        yield " ".join(filter(None, [count, _where(ran, troubled), _remedy(search, troubled)]))


def _where(trials: list[Trial], troubled: list[Trial]) -> str:
    """The one cut through one range that best separates the troubled trials from the others."""
    searched = [key for key in trials[0].params if all(key in trial.params for trial in trials)]
    if not searched:
        return ""
    if len(troubled) == 1:  # some cut always sets one trial apart, and would mean nothing
        return f"It had {', '.join(f'{key} {short(value)}' for key, value in troubled[0].params.items())}."
    if len(troubled) == len(trials):
        return "No part of the ranges was safe."
    cuts = []
    for key in searched:
        numeric = all(_is_number(trial.params[key]) for trial in trials)
        for value in (trial.params[key] for trial in troubled[:: 1 + len(troubled) // CUTS]):
            for sign, holds in {"≥": ge, "≤": le}.items() if numeric else {"=": eq}.items():
                inside, hit = (sum(holds(one.params[key], value) for one in among) for among in (trials, troubled))
                contrast = hit / len(troubled) - (inside - hit) / (len(trials) - len(troubled))
                cuts.append((contrast, f"{key} {sign} {f'{value:.3g}' if numeric else value}", inside, hit))
    contrast, cut, inside, hit = max(cuts, key=itemgetter(0))
    if contrast < 0.5:
        return "No single range explains which."
    return f"With {cut}, {hit} of {inside} did; elsewhere, {len(troubled) - hit} of {len(trials) - inside}."


def _remedy(search: _Search, troubled: list[Trial]) -> str:
    """The guard's own order: first a slope penalty, and then a lower learning rate."""
    if all(getattr(search.record.settings_of(trial), "slope_penalty", None) == 0 for trial in search.fitting):
        return f"slope_penalty is 0. {_try(search.name, 'slope_penalty', 1)}"
    key = "options.lr" if "lr" in search.settings.ignored() else "lr"  # a loop's rate is one of its options
    span, rate = search.model.space.ranges.get(key), getattr(search.settings, "options", {}).get("lr")
    if key != "lr" and not isinstance(rate, int | float):
        return ""
    safer = _rounded(min(search.record.settings_of(trial).at(key) for trial in troubled) / 2)
    return _try(search.name, f"{key}.max" if isinstance(span, Interval) and span.min < safer < span.max else key, safer)


def _stalled(search: _Search) -> Iterator[str]:
    if search.winner and search.winner.best and search.winner.best.stalled:
        longer = _try(search.name, "epochs", 3 * search.settings.epochs)
        yield f"no trial's sampler reached the data, so the winner is a classifier but no density. {longer}"


def _still_improving(search: _Search) -> Iterator[str]:
    bests = [trial.best for trial in search.fitting if trial.state == "finished" and trial.best]
    epochs = search.settings.epochs
    if epochs > 1 and {best.number for best in bests if not best.stalled} == {epochs}:
        yield f"the best epoch was always the last, so it may still improve. {_try(search.name, 'epochs', 2 * epochs)}"


def _no_winner(search: _Search) -> Iterator[str]:
    if search.ended and not ranking.ranked(search.ended):
        states = ", ".join(f"{count} {state}" for state, count in Counter(one.state for one in search.ended).items())
        reasons = (f"{trial.id}: {trial.reason}" for trial in search.ended if trial.reason)
        yield f"no usable trial ({states}). {next(reasons, 'No epoch had every term of the objective').rstrip('.')}."


def _at_an_end(search: _Search) -> Iterator[str]:
    """The ranges at whose end the winner lies, with the better trials leaning the same way."""
    winner, best_first, ranges = search.winner, ranking.ranked(search.fitting), search.model.space.ranges
    mostly_ties = len({trial.standing for trial in best_first}) <= len(best_first) / 2  # which show no trend
    if not winner or len(best_first) < 2 * len(ranges) or mostly_ties:
        return
    has_diverged = any(trial.restarts or trial.state == "diverged" for trial in search.fitting)
    for key, span in ranges.items():
        places = {one.id: place for one in best_first if (place := _place(span, one.effective.get(key))) is not None}
        if len(places) < FEWEST or winner.id not in places:
            continue
        in_order, half = list(places.values()), len(places) // 2
        lean = fmean(in_order[:half]) - fmean(in_order[-half:])
        end, from_end = ("upper", 1 - places[winner.id]) if lean > 0 else ("lower", places[winner.id])
        if has_diverged and key in ("lr", "options.lr") and end == "upper":  # the advice is then to lower it
            continue
        if abs(lean) >= END and from_end <= END and (wider := _wider(search, key, upper=lean > 0)):
            yield f"the best values of {key} lie at its range's {end} end ({short(winner.effective[key])}). {wider}"


def _place(span: Interval | Choice, value: Any) -> float | None:
    """From 0 at the range's lower end to 1 at its upper. None outside it, and where it has no inside."""
    if not span.holds(value) or not all(map(_is_number, span.limits)):
        return None
    if isinstance(span, Choice):
        return sorted(span.values).index(value) / (len(span.values) - 1) if len(span.values) > 2 else None
    scale = math.log if span.log else float
    return (scale(value) - scale(span.min)) / (scale(span.max) - scale(span.min))


def _wider(search: _Search, key: str, upper: bool) -> str | None:
    """Advice to move one end of a range outwards, unless the setting's own bounds forbid that."""
    space, span = search.model.space, search.model.space.ranges[key]
    end = max(span.limits) if upper else min(span.limits)
    factor = 3 if isinstance(span, Interval) and span.log else 2
    beyond = _rounded(end * factor if upper else end / factor)
    if step := space.step(key):
        beyond = round(beyond / step) * step
    if beyond <= end if upper else beyond >= end:
        return None
    try:
        if any(past_limits(space.settings(space.first | {key: beyond}))):
            return None
    except InputError:
        return None
    if isinstance(span, Choice):
        return _try(search.name, f"{key}.values", f"[{','.join(map(str, sorted([*span.values, beyond])))}]")
    return _try(search.name, f"{key}.{'max' if upper else 'min'}", beyond)


def _try(model: str, key: str, value: object) -> str:
    return f"Try {shlex.quote(f'models.{model}.{key}={value}')}."


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}") if isinstance(value, float) else value
