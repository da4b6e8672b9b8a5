"""`model.json`."""

from collections.abc import Sequence
from typing import Any

from trainables.data.positive import about_positive, positive_of
from trainables.migrations.sources import OLD_DEFAULTS, migrate_source
from trainables.migrations.training import migrate_training
from trainables.settings.preprocessing import DIGITS_RANGE
from trainables.settings.sources import DIGITS, Data

FIRST_READING = 1  # the rules by which formats 1 and 2 read data. Format 3 noted its own in `preprocessing`


def migrate_model(model: dict[str, Any]) -> None:
    if model["format"] < 4:
        for source in (model["data"], *model["ood"].values()):
            migrate_source(source)
        migrate_training(model["settings"])
        model["preprocessing"] = model.get("preprocessing") or first_preprocessing(model["data"], model["shape"])
        model["preprocessing"] |= OLD_DEFAULTS
        model["reading"] = model["preprocessing"].pop("reading")
        classes, multilabel = model["classes"], model.get("multilabel", False)
        positive = positive_of(classes, multilabel, None)
        model["metrics"] = migrated_metrics(model["metrics"], classes, multilabel, positive)
    model["format"] = 4


def migrated_metrics(
    metrics: dict[str, float], classes: Sequence[str], multilabel: bool, positive: str | None
) -> dict[str, float]:
    """Up to format 3, the second of two classes was the positive one, whatever its name."""
    still_hold = multilabel or len(classes) != 2 or positive == classes[1]
    return metrics if still_hold else about_positive(metrics, classes, positive)


def first_preprocessing(data: dict[str, Any], shape: Sequence[int]) -> dict[str, Any]:
    """As much of it as formats 1 and 2 tell, in the shape of format 3."""
    channels, size, _ = shape
    ranges = {"pixel_range": data["pixel_range"], "detected_range": DIGITS_RANGE if data["path"] == DIGITS else None}
    return {"size": size, "channels": channels, "reading": FIRST_READING} | ranges


def caveat(reading: int | None, data: Data) -> str | None:
    """What the user of a model must know that no migration can mend."""
    if reading != FIRST_READING or data.path == DIGITS:
        return None
    return (
        "This model's sweep is of an earlier release, which did not record the pixel range of arrays, and read some "
        "DICOM, TIFF and 16-bit colour files to other pixels. If it was trained on such images, and not on 8-bit ones, "
        "its predictions may be wrong: train it anew."
    )
