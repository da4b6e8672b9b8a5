"""`model.json`."""

from typing import Any

from trainables.migrations.sources import migrate_source


def migrate_model(model: dict[str, Any]) -> None:
    if model["format"] < 4:
        for source in (model["data"], *model["ood"].values()):
            migrate_source(source)
    model["format"] = 4
