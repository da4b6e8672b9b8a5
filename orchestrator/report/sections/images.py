"""Where the models look, what would change their answer, and which training images they find most unusual.

All of it shows patients.
"""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Fold, ImageRows, Personal, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.counterfactuals import KEY, panels
from orchestrator.report.entry import Entry
from orchestrator.report.pictures import pictures, png_of
from orchestrator.report.words import class_in_words
from trainables.evaluation.counterfactuals import SURE

UNUSUAL_BY = ("PCA", "robust PCA")  # the baselines whose most unusual images are shown


@section("images", "A look at the images")
def images(comparison: ModelComparison) -> Iterator[Block]:
    for model in comparison.models:
        note = "Grad-CAM on its surest predictions. Red and yellow speak for what it said."
        title, rows = f"Where {model.first_name} looks", dict(_explanations(comparison, model))
        if comparison.multilabel:
            yield Fold(title, [Personal(ImageRows(rows, note=note))])
        else:
            yield Personal(ImageRows(rows, title, note))
        note = (
            f"The least change that was found to raise a probability to {SURE:g}. If it looks like the disease, the "
            "model has learnt something of it. If it is noise, or lies at the edges, the model leans on something "
            f"else. {KEY} `jemsweep explain` does this for any image."
        )
        rows = dict(_counterfactuals(comparison, model))
        yield Personal(ImageRows(rows, f"What would change the answer of {model.first_name}", note))
    note = (
        "Among up to 2,000. Under each is every model’s logpx, and the share of training images that it scores lower."
    )
    yield Fold("The most unusual training images", [Personal(ImageRows(dict(_unusual(comparison)), note=note))])


def _explanations(comparison: ModelComparison, model: Entry) -> Iterator[tuple[str, list[tuple[str, bytes]]]]:
    classes, galleries, table = comparison.classes, model.first.galleries, model.table
    for verdict in ("right", "wrong"):
        if verdict in galleries:
            gallery = galleries[verdict]
            captions = [
                f"is {classes[label]}\nsaid {classes[p.argmax()]} ({p.max():.2f})"
                for label, p in zip(gallery.labels, table.probabilities[gallery.places], strict=True)
            ]
            yield verdict.capitalize(), pictures(gallery, captions)
    for number, name in enumerate(classes):
        if f"finding/{number}" in galleries:
            gallery = galleries[f"finding/{number}"]
            cases = zip(table.truth[gallery.places, number], table.probabilities[gallery.places, number], strict=True)
            captions = [f"is {'present' if present else 'absent'}\nsaid {p:.2f}" for present, p in cases]
            yield name, pictures(gallery, captions)


def _counterfactuals(comparison: ModelComparison, model: Entry) -> Iterator[tuple[str, list[tuple[str, bytes]]]]:
    gallery = model.first.galleries.get("changed")
    for number, found in enumerate(gallery.counterfactuals if gallery else (), 1):
        name = comparison.classes[found.label]
        yield (
            f"{number}. Towards {class_in_words(name)}",
            [(caption, png_of(pixels)) for caption, pixels in panels(found, name)],
        )


def _unusual(comparison: ModelComparison) -> Iterator[tuple[str, list[tuple[str, bytes]]]]:
    finders = {f"By {model.name}’s energy": model for model in comparison.models}
    finders |= {f"By {entry.name}": entry for entry in comparison.on_pixels if entry.name in UNUSUAL_BY}
    scores = {model.name: model.first.screening for model in comparison.models if model.first.screening is not None}

    def caption(name: str, place: int) -> str:
        lines = [f"{model} {each[place]:.3g} ({(each < each[place]).mean():.0%})" for model, each in scores.items()]
        return "\n".join([name, *lines])

    for title, entry in finders.items():
        if "unusual" in entry.first.galleries:
            gallery = entry.first.galleries["unusual"]
            yield title, pictures(gallery, map(caption, gallery.names, gallery.places))
