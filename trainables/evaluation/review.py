"""Which images a person should look at: those that look foreign, and those of which the model is unsure.

NumPy is imported late, since every record holds a `Review`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from trainables.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from trainables.evaluation.predictions import Predictions

SHARE = 0.05  # of familiar images, unless the user asks for another
SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
# By whether an image is foreign, and whether the model is unsure of it.
REASONS = {(False, False): "", (True, False): "foreign", (False, True): "unsure", (True, True): "foreign, unsure"}


class Flags(NamedTuple):
    """What review makes of some images."""

    foreign: np.ndarray  # (images,)
    unsure_of: np.ndarray  # (images, questions): of the one class, or of each finding

    @property
    def unsure(self) -> np.ndarray:
        return cast("np.ndarray", self.unsure_of.any(axis=1))

    @property
    def any(self) -> np.ndarray:
        return self.foreign | self.unsure

    def reasons(self) -> list[str]:
        return [REASONS[both] for both in zip(self.foreign.tolist(), self.unsure.tolist(), strict=True)]


@dataclass(frozen=True)
class Thresholds:
    """The two cut-offs under which an image goes to review."""

    score: str
    familiarity: float  # under this much of that score, an image looks foreign
    confidence: float | np.ndarray  # under this top probability the model is unsure. Each finding may have its own

    def flags(self, predictions: Predictions) -> Flags:
        """A value that is NaN passes no threshold."""
        familiar = predictions.scores[self.score] >= self.familiarity
        sure = confidences(predictions.log_probabilities) >= self.confidence
        return Flags(~familiar, ~sure)


NO_THRESHOLDS = Thresholds("logpx", -math.inf, 0.0)


def thresholds_at(share: float, held_out_log_probabilities: np.ndarray) -> Thresholds:
    """`share` of the familiar images look foreign by `combined`, and the model is unsure of half as many."""
    check_share(share)
    return Thresholds("combined", share, _shared_cuts(confidences(held_out_log_probabilities).T, [share / 2])[:, 0])


def confidences(log_probabilities: np.ndarray) -> np.ndarray:
    """(images, questions): the probability of the likeliest answer."""
    import numpy as np

    return np.exp(log_probabilities.max(axis=-1)).reshape(len(log_probabilities), -1)


def check_share(share: float) -> None:
    if not SHARES[0] <= share <= SHARES[-1]:
        raise InputError(f"The share to review must lie between {SHARES[0]} and {SHARES[-1]}.")


def familiarity_score(own_score: str) -> str:
    """What `--min-familiarity` is a threshold of. `msp` and `entropy` would only repeat the confidence."""
    return "logpx" if own_score in ("msp", "entropy") else own_score


@dataclass(frozen=True)
class Review:
    """The rule of a model that has no detectors: for each share, two thresholds that together catch that many."""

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

        check_share(share)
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
