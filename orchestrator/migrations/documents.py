"""The resolved sweep file that `sweep.json` holds."""

from typing import Any

from search_spaces.documents import flattened
from trainables.migrations.sources import migrate_source
from trainables.migrations.training import OLD_SGLD, migrate_training

# The old defaults of keys that a stored sweep has written out, so that no migration needs to touch them.
OF_SWEEP: dict[str, Any] = {"data.multilabel": False, "search.sampler": "tpe", "search.halving.after": 2}
OF_JEMS = dict(flattened({"slope_penalty": 0.0, "energy_head": False, "sgld": OLD_SGLD}))
LADDER = [{"slope_penalty": 1.0}, *[{"lr_factor": 0.5, "steps_factor": 1.5}] * 3]
# The recipes that now set more, as they were.
_FROM_CLASSES = {"sgld.start": "classes", "sgld.clip": 0.1, "network.norm": "batch"}
RECIPES: dict[str, dict[str, Any]] = {
    "original": {},
    "jem++": _FROM_CLASSES | {"sgld.steps": 10},
    "sada": _FROM_CLASSES | {"sgld.steps": 5, "sgld.clamp": True, "augment.rotate": 7.0, "augment_density": False},
}


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Of a format below 4. Returns the defaults that have changed since, by dotted key, with their old values."""
    stored = dict(flattened(document))
    for source in (document["data"], *document["ood"].values(), *document.get("tests", {}).values()):
        migrate_source(source)
    for settings in document["models"].values():
        migrate_training(settings)
    written_in = {key: value for key, value in flattened(document) if key not in stored or value != stored[key]}
    jems = [name for name, settings in document["models"].items() if settings["method"] == "jem"]
    of_jems = {f"models.{name}.{key}": value for name in jems for key, value in OF_JEMS.items()}
    ladders = {f"models.{name}.guard.ladder": LADDER for name in document["models"]}
    return written_in | OF_SWEEP | of_jems | ladders | {"recipes": RECIPES}
