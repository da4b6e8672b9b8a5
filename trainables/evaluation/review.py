"""Which images a person should look at: those that look foreign, and those of which the model is unsure.

NumPy is imported late, since every record holds a `Review`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from trainables.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from trainables.evaluation.predictions import Predictions

SHARE = 0.05  # of familiar images, unless the user asks for another
SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


@dataclass(frozen=True)
class Thresholds:
    """The two cut-offs under which an image goes to review."""

    score: str
    familiarity: float  # under this much of that score, an image looks foreign
    confidence: float | np.ndarray  # under this top probability the model is unsure. Each finding may have its own

    def unsure_of(self, predictions: Predictions) -> np.ndarray:
        """(images, questions): of the one class, or of each finding. A value that is NaN passes no threshold."""
        from trainables.evaluation.predictions import confidences

        return ~(confidences(predictions.log_probabilities) >= self.confidence)

    def flagged(self, predictions: Predictions) -> Predictions:
        familiar = predictions.scores[self.score] >= self.familiarity
        flags: dict[str, Any] = {"foreign": ~familiar, "unsure": self.unsure_of(predictions).any(axis=1)}
        return replace(predictions, flags=flags)


NO_THRESHOLDS = Thresholds("logpx", -math.inf, 0.0)


def thresholds_at(share: float, review: Review | None, held_out: np.ndarray | None, has_detectors: bool) -> Thresholds:
    """The rule of review: `share` of the familiar images look foreign, and the model is unsure of half as many.

    That takes detectors, and the log-probabilities of `held_out` images. `review` stands in for what a model lacks.
    """
    if not SHARES[0] <= share <= SHARES[-1]:
        raise InputError(f"The share to review must lie between {SHARES[0]} and {SHARES[-1]}.")
    thresholds = review.at(share) if review else NO_THRESHOLDS
    if has_detectors:
        thresholds = replace(thresholds, score="combined", familiarity=share)
    if held_out is not None:
        from trainables.evaluation.predictions import confidences

        thresholds = replace(thresholds, confidence=_shared_cuts(confidences(held_out).T, [share / 2])[:, 0])
    return thresholds


def familiarity_score(own_score: str) -> str:
    """What `--min-familiarity` is a threshold of. `msp` and `entropy` would only repeat the confidence."""
    return "logpx" if own_score in ("msp", "entropy") else own_score


@dataclass(frozen=True)
class Review:
    """What every epoch keeps, for a model with no detectors: for each share, two thresholds that catch that many."""

    score: str
    shares: tuple[float, ...]
    familiarity: tuple[float, ...]
    confidence: tuple[float, ...]

    @classmethod
    def fit(cls, scores: Mapping[str, np.ndarray], own_score: str) -> Self:
        """On the validation images' scores."""
        import numpy as np

        score = familiarity_score(own_score)
        familiarity, confidence = _shared_cuts(np.stack([scores[score], scores["msp"]]), SHARES).tolist()
        return cls(score, SHARES, tuple(familiarity), tuple(confidence))

    def at(self, share: float = SHARE) -> Thresholds:
        import numpy as np

        familiarity, confidence = (float(np.interp(share, self.shares, y)) for y in (self.familiarity, self.confidence))
        return Thresholds(self.score, familiarity, confidence)


def _shared_cuts(rows: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """(rows, shares): a threshold for each row of values, such that together they catch that share of the images.

    Each alone catches equally many.
    """
    import numpy as np

    # Tied images share their highest rank, since a threshold catches all of them or none.
    ranks = [np.searchsorted(np.sort(row), row, side="right") - 1 for row in rows]
    lowest_rank = np.sort(np.min(ranks, axis=0))
    return np.sort(rows)[:, lowest_rank[[round(share * (len(lowest_rank) - 1)) for share in shares]]]
