"""The entry through which MLflow loads a logged model. It travels with the model, and needs nothing of MLflow."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from trainables.errors import InputError, suggestion
from trainables.evaluation.review import SHARE
from trainables.inference.manifest import ModelManifest, read_manifest
from trainables.inference.model import Model
from trainables.inference.policy import Options, Policy, parsed_prevalence
from trainables.inference.predict import Screener
from trainables.settings import OOD_SCORES
from trainables.settings.parsing import parse_training

# What a request may set, each with its type and default. MLflow has no empty value, so 0 and "" stand for none.
PARAMS: dict[str, tuple[str, Any]] = {
    "review": ("double", SHARE),
    "calibrated": ("boolean", False),
    "prevalence": ("string", ""),  # CLASS=P, or several of those joined by |
    "sensitivity": ("double", 0.0),
    "specificity": ("double", 0.0),
    "positive": ("string", ""),
}


@dataclass(frozen=True)
class Served:
    """A pulled model behind MLflow's `python_function` interface."""

    model: Model
    manifest: ModelManifest

    def predict(self, frame: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The column `image` holds the content of a file. It is never a path: a server must not read its own disk."""
        policy = Policy.of(_options(params or {}), self.model, self.manifest.review)
        contents = [bytes(content) for content in frame["image"]]
        return Screener(self.model, self.manifest, policy).predict(contents).drop(columns="image")


def load_served(path: str) -> Served:
    folder = Path(path)
    manifest = read_manifest(folder)
    return Served(Model.load(folder, manifest, allow_code=os.environ.get("JEMSWEEP_ALLOW_CODE") == "1"), manifest)


_load_pyfunc = load_served  # the name by which MLflow calls it


def output_columns(manifest: ModelManifest) -> dict[str, str]:
    """The columns that `Served.predict` gives, in order, with MLflow's names for their types."""
    settings = parse_training(manifest.settings)
    numbers = [f"p_{name}" for name in manifest.classes]
    numbers += [score for score in OOD_SCORES if settings.wants(score)]
    numbers += [kind for kind in settings.variances if f"val/{kind}" in manifest.metrics]
    numbers += manifest.fitted.scores if manifest.fitted else ()
    findings = {"unsure_of": "string"} if manifest.multilabel else {}
    return {"predicted": "string", **dict.fromkeys(numbers, "double"), **findings} | {
        "review": "boolean",
        "reason": "string",
    }


def _options(params: Mapping[str, Any]) -> Options:
    for name in params.keys() - PARAMS.keys():
        raise InputError(f"The model takes no parameter {name!r}. {suggestion(name, PARAMS)}")
    given = {name: value for name, value in params.items() if value}
    if "prevalence" in given:
        given["prevalence"] = parsed_prevalence(given["prevalence"].split("|"))
    return Options(**given)
