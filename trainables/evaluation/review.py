"""Which images a person should look at: those that look foreign, and those of which the model is unsure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from trainables.errors import InputError

Scores = Mapping[str, Any]  # NumPy arrays. NumPy is imported late, since every record holds a `Review`

SHARE = 0.05  # of familiar images, unless the user asks for another
SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
# By whether an image is familiar, and whether the model is sure of it.
REASONS = {(True, True): "", (False, True): "foreign", (True, False): "unsure", (False, False): "foreign, unsure"}


@dataclass(frozen=True)
class Thresholds:
    """The two cut-offs under which an image goes to review."""

    score: str
    familiarity: float  # under this much of that score, an image looks foreign
    confidence: float  # under this top probability, the model is unsure

    def reasons(self, scores: Scores) -> list[str]:
        """For each image `foreign`, `unsure`, both, or nothing. A score that is NaN passes no threshold."""
        passed = zip(scores[self.score] >= self.familiarity, scores["msp"] >= self.confidence, strict=True)
        return [REASONS[familiar, sure] for familiar, sure in passed]

    def share(self, scores: Scores) -> float:
        return sum(map(bool, self.reasons(scores))) / len(scores["msp"])


NO_THRESHOLDS = Thresholds("logpx", -math.inf, 0.0)


@dataclass(frozen=True)
class Review:
    """For each share, the two thresholds that together send that many of the validation images to review."""

    score: str
    shares: tuple[float, ...]
    familiarity: tuple[float, ...]
    confidence: tuple[float, ...]

    @classmethod
    def fit(cls, scores: Scores, own_score: str) -> Self:
        """Each threshold alone catches equally many. The two overlap, so that is more than half of the share."""
        import numpy as np

        score = "logpx" if own_score in ("msp", "entropy") else own_score  # those two only repeat the confidence
        both = np.stack([scores[score], scores["msp"]])
        # Tied images share their highest rank, since a threshold catches all of them or none.
        ranks = [np.searchsorted(np.sort(row), row, side="right") - 1 for row in both]
        lower_rank = np.sort(np.min(ranks, axis=0))
        cuts = lower_rank[[round(share * (len(lower_rank) - 1)) for share in SHARES]]
        familiarity, confidence = np.sort(both)[:, cuts].tolist()
        return cls(score, SHARES, tuple(familiarity), tuple(confidence))

    def at(self, share: float = SHARE) -> Thresholds:
        import numpy as np

        if not self.shares[0] <= share <= self.shares[-1]:
            raise InputError(f"The share to review must lie between {self.shares[0]} and {self.shares[-1]}.")
        familiarity, confidence = (float(np.interp(share, self.shares, y)) for y in (self.familiarity, self.confidence))
        return Thresholds(self.score, familiarity, confidence)
