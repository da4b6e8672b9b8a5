"""The resolved sweep file that `sweep.json` holds."""

from typing import Any

from search_spaces.documents import flattened
from trainables.migrations.sources import migrate_source

# The old defaults of keys that a stored sweep has written out, so that no migration needs to touch them.
OF_SWEEP: dict[str, Any] = {"data.multilabel": False}
OF_MODELS: dict[str, Any] = {"slope_penalty": 0.0}


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Of a format below 4. Returns the defaults that have changed since, by dotted key, with their old values."""
    stored = dict(flattened(document))
    for source in (document["data"], *document["ood"].values(), *document.get("tests", {}).values()):
        migrate_source(source)
    written_in = {key: value for key, value in flattened(document) if key not in stored or value != stored[key]}
    of_models = {f"models.{name}.{key}": value for name in document["models"] for key, value in OF_MODELS.items()}
    return written_in | OF_SWEEP | of_models
