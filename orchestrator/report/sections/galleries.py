"""The report's galleries. All but the SGLD samples show patients' images."""

from dataclasses import dataclass
from io import BytesIO

import matplotlib as mpl
import numpy as np
from PIL import Image

from orchestrator.records.predictions import Gallery
from orchestrator.report.drawing import Picture, embedded
from orchestrator.report.results import BASELINES, Results

MOST_PIXELS = 160  # across one image
GRIDS = 4  # of samples, after where the chains began


@dataclass(frozen=True)
class Row:
    """One row of a gallery."""

    title: str
    pictures: list[Picture]


def examples(results: Results) -> list[Row]:
    if "regression" not in results.stored_baselines:
        return []
    gallery = results.stored_baselines["regression"].galleries["examples"]
    return [_row("", gallery, [results.record.classes[label] for label in gallery.labels])]


def unusual(results: Results) -> list[Row]:
    """Under each image, every model's `logpx` for it, and the share of training images that score lower."""
    finders = {f"By {model.name}'s energy": model.first for model in results.models}
    finders |= {
        f"By {BASELINES[name]}": results.stored_baselines[name]
        for name in ("pca", "robust_pca")
        if name in results.stored_baselines
    }
    scores = {model.name: model.first.screening for model in results.models if model.first.screening is not None}
    rows = []
    for title, stored in finders.items():
        gallery = stored.galleries["unusual"]
        captions = [
            "\n".join([name, *(f"{model} {s[place]:.3g} ({(s < s[place]).mean():.0%})" for model, s in scores.items())])
            for name, place in zip(gallery.names, gallery.places, strict=True)
        ]
        rows.append(_row(title, gallery, captions))
    return rows


def explanations(results: Results) -> list[Row]:
    rows, classes = [], results.record.classes
    for model in results.models:
        for verdict in ("right", "wrong"):
            gallery = model.first.galleries.get(verdict)
            if gallery:
                said = model.first.results.test.familiar.probabilities[gallery.places]
                captions = [
                    f"is {classes[label]}\nsaid {classes[p.argmax()]} ({p.max():.2f})"
                    for label, p in zip(gallery.labels, said, strict=True)
                ]
                rows.append(_row(f"{model.name}, {verdict}", gallery, captions))
    return rows


def samples(results: Results) -> list[Row]:
    rows = []
    for trial in results.winners.values():
        standing = [
            (count, f"after epoch {epoch.number}") for count, epoch in enumerate(trial.epochs, 1) if not epoch.undone
        ]
        chosen = [standing[place] for place in np.unique(np.linspace(0, len(standing) - 1, GRIDS).round().astype(int))]
        found = [
            (when, results.records.store.read(results.records.samples_key(trial.id, count)))
            for count, when in [(0, "where the chains began"), *chosen]
        ]
        pictures = [Picture(when, embedded(png, "image/png")) for when, png in found if png]
        if pictures:
            rows.append(Row(trial.id, pictures))
    return rows


def _row(title: str, gallery: Gallery, captions: list[str]) -> Row:
    pictures = []
    for number, caption in enumerate(captions):
        pixels = np.moveaxis(gallery.pixels[number], 0, 2) * np.ones(3)
        if gallery.heat is not None:
            heat = gallery.heat[number]
            pixels += 0.55 * heat[..., None] ** 2 * (255 * mpl.colormaps["autumn"](heat)[..., :3] - pixels)
        image, file = Image.fromarray(pixels.round().astype(np.uint8)), BytesIO()
        image.thumbnail((MOST_PIXELS, MOST_PIXELS))
        image.save(file, "PNG")
        pictures.append(Picture(caption, embedded(file.getvalue(), "image/png")))
    return Row(title, pictures)
