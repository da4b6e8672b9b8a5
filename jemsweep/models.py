"""A pulled model from Python: what the command `predict` does."""

import os
from pathlib import Path

from orchestrator.export.pulled import PulledModel
from trainables.evaluation.review import SHARE
from trainables.inference.predict import Screener


def load(
    folder: str | os.PathLike[str],
    *,
    review: float = SHARE,
    min_confidence: float | None = None,
    min_familiarity: float | None = None,
    mc_dropout: int | None = None,
    allow_code: bool = False,
) -> Screener:
    """A pulled model. Its `predict(images)` gives the rows of `jemsweep predict` as a pandas frame."""
    return PulledModel(Path(folder), allow_code, mc_dropout).screener(review, min_confidence, min_familiarity)
