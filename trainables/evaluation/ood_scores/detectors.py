"""All of one model's fitted OOD scores, and the validation scores by which `combined` joins them. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from trainables.errors import InputError
from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.combined import SMALLEST_LOG_P, Combined, Scores
from trainables.settings import FITTED_SCORES, Training
from trainables.settings.references import imported, imported_subclass, is_reference

COMBINED = "combined"
LARGEST_FEATURE = 1e12  # only a diverged network has larger ones, whose squares would overflow


@dataclass(frozen=True)
class Detectors:
    """The scores that were fitted on a model's training images."""

    scores: dict[str, OodScore]
    own_score: str  # the method's, which `combined` takes in too
    hidden: tuple[str, ...] = ()  # those that only `combined` reads, since the settings' `scores` leave them out
    reference: dict[str, np.ndarray] = field(default_factory=dict)  # those scores of familiar, held-out images

    @classmethod
    def fit(cls, settings: Training, own_score: str, train: Representations, keep_features: bool = True) -> Self:
        """It has no reference yet: see `with_reference`."""
        sound = all((np.abs(features) < LARGEST_FEATURE).all() for features in train.layers.values())
        scores = {}
        for name, kind in kinds_for(settings).items():
            if (sound or not kind.reads_features) and (keep_features or not kind.keeps_features):
                scores[name] = _fitted(kind, train)
        return cls(scores, own_score, _hidden(settings))

    def with_reference(self, held_out: Scores, own_score: str) -> Self:
        """With p-values that say how odd an image is among those that got these scores."""
        joined = [name for name in self._weights(own_score) if name in held_out]
        return replace(self, own_score=own_score, reference={name: held_out[name] for name in joined})

    def added_to(self, scores: Scores, images: Representations, blank: np.ndarray) -> dict[str, np.ndarray]:
        """The method's scores, then the fitted ones, and `combined` once there is a reference."""
        found = dict(scores)
        for name, score in self.scores.items():
            parts = [images] if name in FITTED_SCORES else images.batches()  # a user's own may run the network
            found[name] = np.concatenate([_scored(name, score, part) for part in parts])
        if self.reference:  # a blank image is foreign, whatever the scores make of it
            found[COMBINED] = np.where(blank, np.exp(SMALLEST_LOG_P), self._combined.p_values(found))
        return {name: values for name, values in found.items() if name not in self.hidden}

    @cached_property
    def _combined(self) -> Combined:
        return Combined(self.reference, self._weights(self.own_score))

    def _weights(self, own_score: str) -> dict[str, float]:
        fitted = {name: score.weight_in_combined for name, score in self.scores.items() if score.weight_in_combined}
        return {own_score: 1.0} | fitted

    def state(self) -> dict[str, Any]:
        return {"scores": {name: vars(score) for name, score in self.scores.items()}, "reference": self.reference}

    @classmethod
    def load(cls, settings: Training, names: list[str], own_score: str, state: Mapping[str, Any]) -> Self:
        kinds = kinds_for(settings)
        scores = {name: kinds[name]() for name in names}
        for name, attributes in state["scores"].items():
            vars(scores[name]).update(attributes)
        return cls(scores, own_score, _hidden(settings), state["reference"])


def kinds_for(settings: Training) -> dict[str, type[OodScore]]:
    """The built-in scores, all of which `combined` reads, and then the user's own, each named for its class."""
    built_in = {name: f"{__package__}.{name}:{name.title().replace('_', '')}" for name in FITTED_SCORES}
    kinds = {name: imported(reference) for name, reference in built_in.items() if name != COMBINED}
    return kinds | {name.partition(":")[2]: _own_score(name) for name in settings.scores or () if is_reference(name)}


def _fitted(kind: type[OodScore], train: Representations) -> OodScore:
    score = kind()
    with train.running():
        score.fit(replace(train))  # a copy, so that no score meets the gradients of another
    vars(score).update(_without_tensors(vars(score)))
    return score


def _scored(name: str, score: OodScore, images: Representations) -> np.ndarray:
    with images.running(), np.errstate(all="ignore"):  # a score that overflows is NaN, which counts as foreign
        values = np.asarray(_without_tensors(score.score(images)), dtype=np.float64)
    if values.shape != (len(images.pixels),):
        raise InputError(
            f"The score {name} must give one number for each image, "
            f"but for {len(images.pixels)} images it gave an array of shape {values.shape}."
        )
    return values


def _without_tensors(value: Any) -> Any:
    """With arrays in their place, as a pulled model will have them."""
    if type(value) is dict:
        return {name: _without_tensors(one) for name, one in value.items()}
    if not hasattr(value, "detach"):
        return value
    return value.detach().cpu().numpy() if value.ndim else value.item()


def _hidden(settings: Training) -> tuple[str, ...]:
    """Review needs `combined`, so `scores` cannot leave that out."""
    return tuple(name for name in FITTED_SCORES if name != COMBINED and not settings.wants(name))


def _own_score(reference: str) -> type[OodScore]:
    kind = imported_subclass(reference, OodScore)
    if not reference.partition(":")[2][0].isupper():
        raise InputError(f"Begin the name of the class {reference} with a capital, as no built-in column does.")
    return kind
