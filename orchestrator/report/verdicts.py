"""Who is ahead in a metric, and whether the data can tell, in plain sentences."""

from collections.abc import Iterator, Sequence

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.entry import LEADING, Entry, clear_sign, having
from orchestrator.report.words import decimal, listed, spelt
from trainables.evaluation.metric_names import METRICS, OOD_AUROC, Metric, metric_of

VERBS = {1: "beats", 0: "is not clearly different from", -1: "loses to"}  # by the sign of a lead
UNCORRECTED = "No allowance is made for the number of comparisons: expect one clear verdict in twenty by chance."


def contest(comparison: ModelComparison, metric: str) -> str:
    """The best model against the other models and the best baseline. One that only guesses is not ranked."""
    sentences = list(_standings(comparison, metric))
    guessing = [model for model in having(comparison.models, metric) if model.guesses]
    if guessing:
        sentences.append(f"Not ranked: {with_values(guessing, metric)}.")
        if metric == "ece":
            sentences.append("A constant guess can have a low ECE too.")
    return " ".join(sentences)


def _standings(comparison: ModelComparison, metric: str) -> Iterator[str]:
    order = ranked(comparison.models, metric)
    if not order:
        return
    best, *others = order
    estimate, name = best.estimates[metric], described(metric).label
    behind = [other for other in others if lead(best, other, metric) > 0]
    what = f"the best {name}," if others and behind == others else f"an {name} of"
    yield f"{best.name} has {what} {spelt(estimate)}."
    if behind:
        nearest = behind[0].estimates[metric]
        size = spelt(estimate - nearest if described(metric).direction > 0 else nearest - estimate)
        over = f" over {behind[0].name}" if behind[1:] else ""
        yield f"It is clearly better than {with_values(behind, metric)}, with a lead{over} of {size}."
    alike = [other for other in others if other not in behind]
    if alike:
        yield f"The data cannot tell it apart from {with_values(alike, metric)}."
    baseline = best_baseline(comparison, metric)
    if baseline:
        yield f"It {VERBS[lead(best, baseline, metric)]} the best baseline, {with_values([baseline], metric)}."


def leader(comparison: ModelComparison) -> Entry:
    """The model with the best AUROC, or the first if all of them guess."""
    return (ranked(comparison.models, "auroc") or comparison.models)[0]


def best_baseline(comparison: ModelComparison, metric: str) -> Entry | None:
    """A temperature changes only confidence, so it competes in the ECE alone."""
    rivals = comparison.baselines if metric == "ece" else comparison.on_pixels
    return next(iter(ranked(rivals, metric)), None)


def ranked(entries: Sequence[Entry], metric: str) -> list[Entry]:
    """The best first, without those that guess."""
    earnest = [entry for entry in having(entries, metric) if not entry.guesses]
    return sorted(earnest, key=lambda entry: -described(metric).direction * entry.estimates[metric].value)


def lead(one: Entry, other: Entry, metric: str) -> int:
    """1 if the first is clearly better, -1 if the other is, and 0 if the data cannot tell."""
    return described(metric).direction * clear_sign(one.estimates[metric] - other.estimates[metric])


def verdict_on(better: str | None) -> str:
    return f"{better} is better" if better else "the data cannot tell them apart"


def described(metric: str) -> Metric:
    """The label and direction of a key of `Entry.estimates`, such as `auroc/3` or `ood:logpx`."""
    return METRICS[OOD_AUROC] if metric.startswith(LEADING) else metric_of(metric)


def with_values(entries: Sequence[Entry], metric: str) -> str:
    return listed([f"{entry.name} ({decimal(entry.estimates[metric].value)})" for entry in entries])
