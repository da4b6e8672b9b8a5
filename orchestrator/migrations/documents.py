"""The resolved sweep file that `sweep.json` holds."""

from typing import Any

from trainables.migrations.sources import migrate_source


def migrate_document(document: dict[str, Any], stored_format: int) -> None:
    if stored_format < 4:
        for source in (document["data"], *document["ood"].values(), *document.get("tests", {}).values()):
            migrate_source(source)
