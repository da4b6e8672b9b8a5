"""The entry through which MLflow loads a logged model. It travels with the model, and needs nothing of MLflow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from trainables.evaluation.review import NO_THRESHOLDS
from trainables.inference.manifest import read_manifest
from trainables.inference.model import Model
from trainables.inference.predict import Screener


@dataclass(frozen=True)
class Served:
    """A pulled model behind MLflow's `python_function` interface."""

    screener: Screener

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The column `image` holds the content of a file. It is never a path: a server must not read its own disk."""
        contents = [bytes(content) for content in frame["image"]]
        return self.screener.predict(contents).drop(columns="image")


def load_served(path: str) -> Served:
    folder = Path(path)
    manifest = read_manifest(folder)
    model = Model.load(folder, manifest, allow_code=os.environ.get("JEMSWEEP_ALLOW_CODE") == "1")
    thresholds = manifest.review.at() if manifest.review else NO_THRESHOLDS
    return Served(Screener(model, manifest, thresholds))
