"""The settings of what is measured of a model."""

# ruff: noqa: RUF009 (a frozen default may be shared)

from dataclasses import dataclass
from typing import ClassVar

from trainables.errors import suggestion
from trainables.settings.base import Settings
from trainables.settings.network import Network
from trainables.settings.references import is_reference

OOD_SCORES = ("msp", "logpx", "mass", "entropy")
VARIANCES = ("epistemic", "aleatoric")
FITTED_SCORES = ("knn", "mahalanobis", "residual", "pca", "combined")  # on the training images, after training


@dataclass(frozen=True, kw_only=True)
class Scoring(Settings):
    """Which model it is, and what is measured of it."""

    own_score: ClassVar[str | None] = "msp"  # the OOD score that stands for the method
    generative: ClassVar[bool] = False  # whether it draws samples, in training and from a pulled model
    variances: ClassVar[tuple[str, ...]] = ()  # those of VARIANCES that its predictions have

    method: str  # How it is trained and predicts
    network: Network = Network()  # A name or `wrn-DEPTH-WIDTH` may stand alone
    # OOD scores besides `msp`, `logpx` and the method's own. If left out, all; on a backbone, all but `mass`
    scores: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        known = (*OOD_SCORES, *self.variances, *FITTED_SCORES)
        for name in self.scores or ():
            if name not in known and not is_reference(name):
                raise ValueError(f"scores names {name!r}, which {self.method} does not have. {suggestion(name, known)}")

    def wants(self, score: str) -> bool:
        """Whether that OOD score is computed. Review needs `msp`, `logpx` and the method's own, so those always are."""
        if score in ("msp", "logpx", self.own_score, *self.variances):
            return True
        if self.scores is None:
            return score != "mass" or not self.network.is_backbone  # `mass` takes a backward pass for each image
        return score in self.scores

    @property
    def references(self) -> list[str]:
        """The user's own code that it needs."""
        return [name for name in (self.method, self.network.name, *(self.scores or ())) if is_reference(name)]
