"""Takes the features of single training images out of a pulled model, which then predicts with its other detectors.

It works on the file's arrays, since the user's own code may be neither here nor allowed.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from orchestrator.export.model_card import MODEL_CARD, model_card
from trainables.evaluation.ood_scores.detectors import COMBINED, kinds_for
from trainables.inference.manifest import FITTED, MODEL_MANIFEST, ModelManifest
from trainables.settings import Classifier
from trainables.settings.parsing import to_json

LACKS = (
    "It holds no features of training images, so it lacks {}, and its `combined` and review may differ from those of "
    "the sweep. `jemsweep pull` gives the whole model, and `tracking.features: true` logs it."
)


def withhold_features(folder: Path, manifest: ModelManifest) -> tuple[ModelManifest, str]:
    """Returns the model's new manifest, and a sentence on what it now lacks, if anything."""
    arrays = load_file(folder / FITTED) if manifest.fitted else {}
    withheld = _scores_with_features(arrays)
    if not withheld:
        return manifest, ""

    with safe_open(folder / FITTED, "numpy") as file:
        summary, index = json.loads(file.metadata()["summary"]), json.loads(arrays["index"].tobytes())
    for listing in (summary, index):
        listing["scores"] = [name for name in listing["scores"] if name not in withheld]
    parts = tuple(f"{part}/{name}/" for part in ("scores", "reference") for name in withheld)
    kept = {key: array for key, array in arrays.items() if not f"{key}/".startswith(parts)}
    kept["index"] = np.frombuffer(json.dumps(index).encode(), dtype=np.uint8)
    save_file(kept, folder / FITTED, {"summary": json.dumps(summary)})

    untrue = {*withheld, COMBINED}  # of this model, in a name such as `test/ood/nih/combined/auroc`
    metrics = {name: value for name, value in manifest.metrics.items() if not untrue & set(name.split("/")[3:4])}
    manifest = replace(manifest.with_fitted(folder / FITTED), metrics=metrics, reviewed={})
    lacks = LACKS.format(", ".join(f"`{name}`" for name in sorted(withheld)))
    (folder / MODEL_MANIFEST).write_bytes(to_json(manifest))
    (folder / MODEL_CARD).write_text(f"{model_card(manifest)}\n## What it lacks\n\n{lacks}\n", encoding="utf-8")
    return manifest, lacks


def _scores_with_features(arrays: dict[str, np.ndarray]) -> set[str]:
    """A built-in score says whether it keeps any. A user's own is taken to, if it keeps a matrix."""
    built_in = kinds_for(Classifier())
    with_matrix = {key.split("/")[1] for key, array in arrays.items() if key.startswith("scores/") and array.ndim > 1}
    return {name for name in with_matrix if name not in built_in or built_in[name].keeps_features}
