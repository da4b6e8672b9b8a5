"""How the figures were computed, in words for a paper."""

from collections.abc import Iterator

from orchestrator.report.comparison import ModelComparison
from orchestrator.report.words import listed
from trainables.evaluation.bootstrap import RESAMPLES


def statistics_in_words(comparison: ModelComparison) -> Iterator[str]:
    if comparison.multilabel:
        yield "AUROC is the mean over the findings, each on the images for which its label is known."
    elif len(comparison.classes) > 2:
        yield "AUROC is the mean over the classes, each against the rest."
    if comparison.positive:
        yield f"The positive class was {comparison.positive}."
    yield f"A {comparison.kind} was called where its raw probability reached a threshold. {comparison.thresholds_note}"
    if comparison.models[0].first.results.given_threshold is None:
        target, side = comparison.goal.target, "with" if comparison.goal.target == "sensitivity" else "without"
        yield f"For a {target} of s, it took in s × (n + 1), rounded up, of the n images {side} the label."
    yield "The expected calibration error (ECE) was taken over 15 bins of equal width."
    if comparison.is_calibrated:
        yield "A temperature or Platt scaling was fitted on validation data, if cross-validation showed a clear gain."
    patients = comparison.models[0].table.ground_truth.patients
    drawn = "patients" if len(set(patients)) < len(patients) else "images, since no two were known to share a patient"
    yield f"Standard errors came from {RESAMPLES:,} bootstrap resamples of the test {drawn}."
    yield "A 95% interval spans 1.96 of them either way, and near 0 or 1 it leans inwards as Wilson’s does."
    if len(comparison.entries) > 1:
        yield "Differences between models were paired on those resamples, with no allowance for their number."
    if comparison.is_repeated:
        yield "For a mean over several trainings, the interval also holds their spread, by Student’s t."
    compared = comparison.models[0].breakdown.comparisons
    if compared:
        yield f"Each subgroup was compared with the others, with Holm’s correction for {compared:,} comparisons."
    if comparison.on_pixels:
        yield f"The baselines on the bare pixels were {listed([entry.name for entry in comparison.on_pixels])}."
