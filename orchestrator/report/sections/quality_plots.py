"""Plots of how the winners do on the test data."""

import numpy as np

from orchestrator.report.drawing import COLOURS, GREY, Picture, label, panel
from orchestrator.report.results import Entry, Results
from trainables.evaluation.metrics import calibration, confidence_bins, referral_curve, roc_curve

MOST_CLASSES = 14  # that get a plot each


def roc_curves(results: Results) -> list[Picture]:
    """Of two classes only the second: the first's curve is its mirror image."""
    pictures: list[Picture] = []
    classes = list(enumerate(results.record.classes))
    for number, name in classes[1:] if len(classes) == 2 else classes[:MOST_CLASSES]:
        if f"auroc/{number}" not in results.models[0].estimates:
            continue
        with panel(pictures, f"Class {name} against the rest", "1 − specificity", "sensitivity") as axes:
            for entry in _classifying(results):
                scores = entry.first.results.test.familiar.probabilities[:, number]
                rates = roc_curve(scores, entry.first.ground_truth.labels == number)
                axes.plot(*rates, label=label(entry.first_name), **_style(entry))
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
    return pictures


def confusions(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    names = [label(name, 8) for name in results.record.classes]
    for model in results.models:
        counts = np.zeros((len(names), len(names)), dtype=int)
        np.add.at(
            counts, (model.first.ground_truth.labels, model.first.results.test.familiar.probabilities.argmax(axis=1)), 1
        )
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        with panel(pictures, model.first_name, "predicted", "true") as axes:
            axes.set_position((0.27, 0.27, 0.68, 0.7))
            axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
            if len(names) <= MOST_CLASSES:
                axes.set_xticks(range(len(names)), names, fontsize=7, rotation=40 if len("".join(names)) > 24 else 0)
                axes.set_yticks(range(len(names)), names, fontsize=7)
                for (row, column), count in np.ndenumerate(counts):
                    colour = "white" if shares[row, column] > 0.6 else "black"
                    axes.text(column, row, str(count or ""), ha="center", va="center", color=colour, fontsize=8)
    return pictures


def reliability(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    for entry in (entry for entry in results.entries if "ece" in entry.estimates):
        p, labels = entry.first.results.test.familiar.probabilities, entry.first.ground_truth.labels
        bins, title = confidence_bins(p), "{}: ECE {:.3f}, MCE {:.3f}".format(entry.first_name, *calibration(p, labels))
        with panel(pictures, title, "confidence", "accuracy") as axes:
            for number in np.unique(bins):
                accuracy, middle = (p.argmax(axis=1) == labels)[bins == number].mean(), (number + 0.5) / 15
                axes.bar(middle, accuracy, 0.9 / 15, color=COLOURS[0] if entry.trials else GREY, alpha=0.55)
                axes.text(middle, 0.02, str((bins == number).sum()), ha="center", fontsize=7)
            axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--")
            axes.set(xlim=(max(0, 1 / p.shape[1] - 0.05), 1), ylim=(0, 1.08))
    return pictures


def score_histograms(results: Results, own: bool) -> list[Picture]:
    """Of each model's own score, or of all its others."""
    pictures: list[Picture] = []
    for model in results.models if results.ood_sets else ():
        test = model.first.results.test
        for score in (score for score in test.familiar.scores if (score == model.first.results.own_score) == own):
            sets = {"test images": test.familiar} | {name: test.foreign[name] for name in results.ood_sets}
            everything = np.concatenate([found.scores[score] for found in sets.values()])
            if not np.isfinite(everything).all():
                continue
            low, high = np.quantile(everything, [0.005, 0.995])
            edges = np.linspace(low, max(high, low + 1e-9), 31)
            with panel(
                pictures, f"{model.first_name} by {score}", f"{score} (higher is more familiar)", "share of the set"
            ) as axes:
                for (name, found), colour in zip(sets.items(), (GREY, *COLOURS * len(sets)), strict=False):
                    counts = np.histogram(found.scores[score].clip(edges[0], edges[-1]), edges)[0]
                    axes.stairs(
                        counts / counts.sum(),
                        edges,
                        label=label(name),
                        color=colour,
                        fill=colour == GREY,
                        linewidth=0 if colour == GREY else 1.4,
                        alpha=0.5 if colour == GREY else 1,
                    )
                axes.locator_params(axis="x", nbins=5)
    return pictures


def referral(results: Results) -> list[Picture]:
    pictures: list[Picture] = []
    with panel(
        pictures, "The least confident are sent first", "share sent to a person", "accuracy on the rest"
    ) as axes:
        for entry in _classifying(results):
            p = entry.first.results.test.familiar.probabilities
            referred, accuracy = referral_curve(p, entry.first.ground_truth.labels)
            shown = referred <= 0.8  # beyond that, too few images are left
            axes.plot(referred[shown], accuracy[shown], label=label(entry.first_name), **_style(entry))
    return pictures


def _classifying(results: Results) -> list[Entry]:
    return [entry for entry in (*results.models, *results.on_pixels) if "auroc" in entry.estimates]


def _style(entry: Entry) -> dict:
    return {} if entry.trials else {"color": GREY, "linestyle": "--"}
