"""All of one model's fitted OOD scores, and the validation scores by which `combined` joins them. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import isabstract
from typing import Self

import numpy as np

from trainables.errors import InputError
from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.combined import SMALLEST_LOG_P, WEIGHTS, Combined, Scores
from trainables.evaluation.ood_scores.features import Knn, Mahalanobis, Residual
from trainables.evaluation.ood_scores.pixels import Pca
from trainables.settings import Training
from trainables.settings.references import imported, is_reference

BUILT_IN: dict[str, type[OodScore]] = {"knn": Knn, "mahalanobis": Mahalanobis, "residual": Residual, "pca": Pca}
COMBINED = "combined"
LARGEST_FEATURE = 1e12  # only a diverged network has larger ones, whose squares would overflow


@dataclass(frozen=True)
class Detectors:
    """The scores that were fitted on a model's training images."""

    scores: dict[str, OodScore]
    own_score: str  # the method's, which `combined` takes in too
    reference: dict[str, np.ndarray] = field(default_factory=dict)  # those scores of familiar, held-out images

    @classmethod
    def fit(cls, settings: Training, own_score: str, train: Representations, keep_features: bool = True) -> Self:
        """It has no reference yet: see `with_reference`."""
        sound = all((np.abs(features) < LARGEST_FEATURE).all() for features in train.layers.values())
        scores = {}
        for name, kind in kinds_for(settings).items():
            if (sound or kind is Pca) and (keep_features or not kind.keeps_features):
                scores[name] = kind()
                scores[name].fit(train)
        return cls(scores, own_score)

    def with_reference(self, held_out: Scores, own_score: str) -> Self:
        """With p-values that say how odd an image is among those that got these scores."""
        joined = [name for name in (own_score, *WEIGHTS) if name in held_out]
        return replace(self, own_score=own_score, reference={name: held_out[name] for name in joined})

    def each(self, images: Representations) -> dict[str, np.ndarray]:
        """Every score but `combined`."""
        found = {name: np.asarray(score.score(images), dtype=np.float64) for name, score in self.scores.items()}
        for name, values in found.items():
            if values.shape != (len(images.pixels),):
                raise InputError(
                    f"The score {name} must give one number for each image, "
                    f"but for {len(images.pixels)} images it gave an array of shape {values.shape}."
                )
        return found

    def combined(self, scores: Scores, blank: np.ndarray) -> np.ndarray:
        """A blank image is foreign, whatever the scores make of it."""
        return np.where(blank, np.exp(SMALLEST_LOG_P), self._combined.p_values(scores))

    @cached_property
    def _combined(self) -> Combined:
        return Combined(self.reference, self.own_score)

    def state(self) -> dict[str, np.ndarray]:
        fitted = {
            f"scores/{name}/{key}": array for name, score in self.scores.items() for key, array in score.state().items()
        }
        return fitted | {f"reference/{name}": values for name, values in self.reference.items()}

    @classmethod
    def load(cls, settings: Training, names: list[str], own_score: str, state: Mapping[str, np.ndarray]) -> Self:
        kinds = kinds_for(settings)
        scores = {name: kinds[name]() for name in names}
        for name, score in scores.items():
            score.load(under(f"scores/{name}/", state))
        return cls(scores, own_score, under("reference/", state))


def kinds_for(settings: Training) -> dict[str, type[OodScore]]:
    """The built-in scores, all of which `combined` reads, and then the user's own, each named for its class."""
    own = {name.partition(":")[2]: _own_score(name) for name in settings.scores or () if is_reference(name)}
    return BUILT_IN | own


def under(prefix: str, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in state.items() if key.startswith(prefix)}


def _own_score(reference: str) -> type[OodScore]:
    kind = imported(reference)
    if not (isinstance(kind, type) and issubclass(kind, OodScore)) or isabstract(kind):
        raise InputError(f"The score {reference} must be a subclass of jemsweep.OodScore, with `fit` and `score`.")
    if not reference.partition(":")[2][0].isupper():
        raise InputError(f"Begin the name of the class {reference} with a capital, as no built-in column does.")
    return kind
