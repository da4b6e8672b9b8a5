"""The settings of one model, as a sweep or a pulled model stored them."""

from typing import Any

# What formats up to 3 did without a key.
OLD_JEM = {"outliers": 0.0, "generative_weight": 1.0, "batch_norm": "together"}
OLD_SGLD = {"steps": 20, "step_size": 1.0, "start": "uniform", "clamp": False}


def migrate_training(settings: dict[str, Any]) -> None:
    if settings["method"] == "jem":
        settings.update(OLD_JEM | settings)
        for sgld in settings["sgld"].get("values", ()):  # a section that is searched whole was not written out
            sgld.update(OLD_SGLD | sgld)
