"""What a reader should know about how each winner came to win, in sentences."""

import math
from collections.abc import Collection, Iterator
from statistics import fmean, stdev

from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial
from orchestrator.search import ranking, revisions
from orchestrator.search.ranking import Finalist
from trainables.errors import some

LISTED = 8  # trials that a sentence names


def verdicts(record: SweepRecord, trials: Collection[Trial]) -> list[str]:
    """Each begins with its model's name."""
    said, winners = [], ranking.winners(record, trials)
    for model in record.sweep.models:
        own = [trial for trial in trials if trial.model == model]
        sentences = [*_earlier_objective(record, own), *_requirements(record, model, own, winners.get(model))]
        if model in winners and all(trial.ended for trial in own if not trial.fold):
            sentences += _choice(record, winners[model], own)
            sentences += _replaced(record, winners[model])
        said += [f"{model}: {sentence}" for sentence in sentences]
    return said


def _earlier_objective(record: SweepRecord, trials: list[Trial]) -> Iterator[str]:
    earlier = [trial for trial in trials if trial.epochs and revisions.has_earlier_objective(record, trial)]
    pruned = [trial.id for trial in earlier if trial.state == "pruned"]
    scored = [trial.id for trial in earlier if trial.best]
    unscored = [trial.id for trial in earlier if trial.weights and not trial.best]
    if pruned:
        yield f"stopped early under an earlier objective: {some(pruned, LISTED)}."
    if scored:
        yield (
            "scored under the present objective, but at the epoch that was best under an earlier one, since only "
            f"its weights were kept: {some(scored, LISTED)}."
        )
    if unscored:
        yield f"unable to win, since they lack a metric of the present objective: {some(unscored, LISTED)}."


def _requirements(record: SweepRecord, model: str, trials: list[Trial], winner: Trial | None) -> Iterator[str]:
    """Speaks if no trial meets `require`, or if the one that was chosen by hand does not."""
    unmet = {trial.best.unmet: trial for trial in trials if trial.searched and trial.ended and trial.best}
    nearest = winner or (unmet[min(unmet)] if unmet else None)
    if not nearest or not nearest.best or not nearest.best.unmet:
        return
    missed = []
    for metric, (low, high) in record.sweep.models[model].require.items():
        value = nearest.best.metrics.get(metric)
        if value is None:
            missed.append(f"no {metric}")
        elif not low <= value <= high:
            missed.append(f"{metric} {value:.4f}, " + (f"below {low:g}" if value < low else f"above {high:g}"))
    if winner:
        yield f"the winner {winner.id} does not meet `require`: it has {'; '.join(missed)}."
    else:
        yield (
            f"no trial meets `require`, so none has won. The nearest is {nearest.id}, with {'; '.join(missed)}. "
            f"Relax `require`, or take that one with `jemsweep finish {record.sweep.name} --winner {nearest.id}`."
        )


def _choice(record: SweepRecord, winner: Trial, trials: list[Trial]) -> Iterator[str]:
    finalists = ranking.finalists(record, winner.model, trials)
    if record.chosen.get(winner.model) == winner.id:
        own = finalists[0].trial.id if finalists else "none"
        agrees = "the same" if own == winner.id else own
        yield f"{winner.id} was made the winner by hand. The search would choose {agrees}."
        return
    by_one_training = [trial for trial in ranking.ranked(trials) if ranking.meets_requirements(trial)]
    if len(finalists) > 1 and len(finalists[0].epochs) > 1:
        yield from _among_finalists(finalists, by_one_training[0])
    elif len(by_one_training) > 1:
        yield from _by_one_training(record, *by_one_training[:2])


def _among_finalists(finalists: list[Finalist], first_seen: Trial) -> Iterator[str]:
    best, second = finalists[:2]
    means = ", ".join(f"{one.trial.id} {one.mean:.4f}" for one in finalists)
    yield f"the finalists' mean objectives over {len(best.epochs)} trainings each are {means}."
    if first_seen.id != best.trial.id:
        yield f"the winner changed from {first_seen.id} to {best.trial.id} when the finalists were repeated."
    if second.flawed > best.flawed:
        yield f"{second.flawed} of the trainings of {second.trial.id} diverged, stalled or missed `require`."
    elif len(best.scores) == len(second.scores) == len(best.epochs):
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


def _by_one_training(record: SweepRecord, best: Trial, second: Trial) -> Iterator[str]:
    assert best.best
    assert second.best
    if best.best.standing[0] != second.best.standing[0]:  # the second has stalled
        return
    lead, noise = best.best.standing[1] - second.best.standing[1], _standard_error(record, best)
    if lead <= noise:
        how = f"{lead:.4f}, where the validation set's size alone gives ± {noise:.4f}" if lead else "they tie"
        yield f"the lead of {best.id} over {second.id} is within the noise: {how}. Try search.finalists=3."


def _standard_error(record: SweepRecord, trial: Trial) -> float:
    """Of the trial's objective, as far as its AUROC and accuracy go. For other metrics no record tells it."""
    assert trial.best
    weights, metrics = record.sweep.models[trial.model].objective, trial.best.metrics
    val = record.overview.get("splits", {}).get("val")
    if not val:
        return 0.0
    images, variance = val["images"], 0.0
    if "val/accuracy" in weights:
        accuracy = metrics["val/accuracy"]
        variance += weights["val/accuracy"] ** 2 * accuracy * (1 - accuracy) / images
    counts = [count for count in val["per_class"].values() if 0 < count < images]
    if "val/auroc" in weights and counts:
        of_each = fmean(_auroc_variance(metrics["val/auroc"], count, images - count) for count in counts)
        independent = len(counts) if record.multilabel or len(counts) > 2 else 1  # two classes share one AUROC
        variance += weights["val/auroc"] ** 2 * of_each / independent
    return math.sqrt(max(variance, 0.0))


def _auroc_variance(auroc: float, positives: int, negatives: int) -> float:
    """By Hanley and McNeil (1982)."""
    spread = auroc * (1 - auroc)
    spread += (positives - 1) * (auroc / (2 - auroc) - auroc**2)
    spread += (negatives - 1) * (2 * auroc**2 / (1 + auroc) - auroc**2)
    return spread / (positives * negatives)


def _replaced(record: SweepRecord, winner: Trial) -> Iterator[str]:
    before = record.changes[-1].winners.get(winner.model) if record.changes else None
    if before and before != winner.id and record.chosen.get(winner.model) != winner.id:
        yield f"the winner changed from {before} to {winner.id} after the sweep was last changed."
