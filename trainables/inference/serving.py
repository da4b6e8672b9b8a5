"""The entry through which MLflow loads a logged model. It travels with the model, and needs nothing of MLflow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainables.evaluation.review import NO_THRESHOLDS
from trainables.inference.manifest import read_manifest
from trainables.inference.model import Model
from trainables.inference.predict import Screener


@dataclass(frozen=True)
class Served:
    screener: Screener

    def predict(self, frame: Any, params: Any = None) -> Any:
        """The column `image` holds the content of a file. Never a path: a server must not read its own disk."""
        return self.screener.predict([bytes(content) for content in frame["image"]]).drop(columns="image")


def load_served(path: str) -> Served:
    manifest = read_manifest(Path(path))
    model = Model.load(Path(path), manifest, allow_code=os.environ.get("JEMSWEEP_ALLOW_CODE") == "1")
    return Served(
        Screener(model, manifest.review.at() if manifest.review else NO_THRESHOLDS, manifest.data.pixel_range)
    )
