"""Whether the labels can be told without the disease, and whether the winners lean on that."""

from collections.abc import Iterator

import numpy as np

from orchestrator.report.blocks import (
    AlarmText,
    Block,
    ImageRows,
    Objection,
    Personal,
    Table,
    Text,
    folded_if,
    section,
)
from orchestrator.report.pictures import in_red_and_blue, png_of
from orchestrator.report.results import BASELINES, Results
from orchestrator.report.verdicts import leader
from orchestrator.report.words import class_in_words, decimal, listed
from trainables.data.checks import alarms
from trainables.data.checks.alarms import ALARMING, BORDER, PREDICTS, UNCHECKED, Shortcuts
from trainables.settings.sources import DIGITS

PARTS = {"nothing": "whole image", "centre": "centre hidden", "border": "border hidden"}
KEPT = 0.5  # the share of its lead over chance that a model keeps on the border alone, if it leans on that
MOST_ROWS = 3  # of mean images that are not folded

Hidden = dict[str, dict[str, float]]  # each winner's AUROC, by the part that is hidden


@section("shortcuts", "Did it learn the hospital instead of the disease?")
def shortcuts(results: Results) -> Iterator[Block]:
    checked = alarms.checked(results.record.overview.get("shortcuts", {}))
    border = checked.get(BORDER, UNCHECKED)
    # A mean over many classes would drown the one that the border tells.
    told = border["class"] if border["alarm"] and not results.record.task.is_binary else None
    if told and (hidden := _hidden(results, f"auroc/{told}")):
        auroc = f"AUROC for {class_in_words(told)}"
    else:
        hidden, auroc = _hidden(results, "auroc"), "AUROC"
    # A small test split alone could make any model seem to.
    leaning = {name: areas for name, areas in hidden.items() if _leans(areas) and (border["auroc"] or 0) >= PREDICTS}
    if alarm := alarms.alarm(checked):
        yield AlarmText(alarm, alarms.LEAD, "shortcuts")
    yield from _objections(checked)
    if leaning and (areas := leaning.get(leader(results.comparison).name)):
        yield Objection(f"its {auroc} is still {decimal(areas['centre'])} with the centre hidden")
    yield Text(_opening(results, checked))
    yield from (_checks(checked), _hidden_table(hidden, auroc), Text(" ".join(_reading(hidden, leaning))))
    means = _means(results)
    yield Personal(folded_if(len(means.rows) > MOST_ROWS, "The mean image of each class", means))


def _opening(results: Results, checked: Shortcuts) -> str:
    if any(one["alarm"] for one in checked.values()):
        return "It may have: something that holds no disease gives the labels away."
    if BORDER in checked:
        return "These checks cannot show that it has. They do not see every difference between hospitals."
    if results.record.sweep.file.data.path == DIGITS:
        return "The built-in digits have no files and fill their frame, so they are not checked for shortcuts."
    return f"This sweep’s files and border were not checked. `jemsweep data {results.records.name}` checks them."


def _objections(checked: Shortcuts) -> Iterator[Objection]:
    named = {name: one for name, one in checked.items() if one["alarm"] or "column" in one}
    for grave in (True, False):
        sources = [alarms.source_of(name, one) for name, one in named.items() if one["alarm"] == grave]
        if sources:
            yield Objection(f"the labels can {'' if grave else 'partly '}be told from {listed(sources)}", grave=grave)


def _checks(checked: Shortcuts) -> Table:
    rows = [
        [alarms.source_of(name, one), one["class"] or "any finding", one["auroc"], alarms.verdict(one)]
        for name, one in checked.items()
    ]
    note = (
        "A shortcut is something that gives the label away and holds no disease. The files’ properties are their size, "
        "shape, format, bit depth, colour mode and scanner. The border is the outer sixteenth and the corners. Each "
        "AUROC is cross-validated across training and validation patients, and 0.5 is chance. An alarm needs 0.8, or "
        "0.7 for the files, and enough patients to rule out luck. Where the subject fills the frame, as a tile of "
        "tissue does, the border holds disease too, and its alarm says little."
    )
    header = ["told from", "class told best", "AUROC", "check"]
    return Table("shortcuts", header, rows, "How well the labels can be told without the disease", note)


def _hidden(results: Results, metric: str) -> Hidden:
    tests = {model.name: model.trials[0].tested for model in results.comparison.models}
    return {
        name: {part: tested.metrics[f"hidden/{part}/{metric}"] for part in PARTS}
        for name, tested in tests.items()
        if tested and all(f"hidden/{part}/{metric}" in tested.metrics for part in PARTS)
    }


def _leans(areas: dict[str, float]) -> bool:
    return areas["centre"] >= max(ALARMING, 0.5 + KEPT * (areas["nothing"] - 0.5))


def _reading(hidden: Hidden, leaning: Hidden) -> Iterator[str]:
    if leaning:
        yield f"The border alone is enough for {listed(list(leaning))}, so something beside the disease was learnt."
    if hidden:
        yield (
            "A model that loses little when the border is hidden is not cleared, since a scanner or a patient’s age "
            "shows in the centre too. Only images from another hospital can clear it."
        )


def _hidden_table(hidden: Hidden, auroc: str) -> Table:
    note = (
        "The mean training image takes the place of the hidden part. The border is here the outer eighth and the "
        "corners. Of more than 1,000 test images, a sample is scored."
    )
    rows = [[name, *areas.values()] for name, areas in hidden.items()]
    return Table("hidden", ["model", *PARTS.values()], rows, f"Each winner’s test {auroc} with a part hidden", note)


def _means(results: Results) -> ImageRows:
    galleries = [one.first.galleries for one in results.comparison.on_pixels if one.name == BASELINES["regression"]]
    gallery, record = galleries[0].get("means") if galleries else None, results.record
    if not gallery:
        return ImageRows({})
    rows = {}
    for number, (having, lacking) in zip(gallery.labels, gallery.pixels.astype(float), strict=True):
        name = record.classes[number]
        if not record.task.is_binary:
            rows[name] = _mean_row(having, lacking, "with it", "without it")
        elif name == (record.positive or record.classes[1]):
            rows[""] = _mean_row(having, lacking, name, record.classes[1 - number])
    note = (
        "Of training images. The difference is red where the first is brighter, and blue where it is darker. A disease "
        "should show where it lies, and not at the edges, in the corners or as the body’s outline."
    )
    return ImageRows(rows, "The classes’ mean images", note, large=True)


def _mean_row(having: np.ndarray, lacking: np.ndarray, *captions: str) -> list[tuple[str, bytes]]:
    difference = (having - lacking).mean(axis=0)
    captions += (f"difference, up to {np.abs(difference).max() / 255:.0%}",)
    shown = zip(captions, (having, lacking, in_red_and_blue(difference)), strict=True)
    return [(caption, png_of(pixels.round().astype(np.uint8))) for caption, pixels in shown]
