"""The entry through which MLflow loads a logged model. It travels with the model, and needs nothing of MLflow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainables.card import read_card
from trainables.model import Model
from trainables.predicting import Screener
from trainables.review import NO_THRESHOLDS


@dataclass(frozen=True)
class Served:
    screener: Screener

    def predict(self, frame: Any, params: Any = None) -> Any:
        """The column `image` holds the content of a file. Never a path: a server must not read its own disk."""
        return self.screener.predict([bytes(content) for content in frame["image"]]).drop(columns="image")


def _load_pyfunc(path: str) -> Served:
    card = read_card(Path(path))
    model = Model.load(Path(path), card, allow_code=os.environ.get("JEMSWEEP_ALLOW_CODE") == "1")
    return Served(Screener(model, card.review.at() if card.review else NO_THRESHOLDS, card.data.pixel_range))
