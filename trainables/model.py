"""A trained model, loaded from a pulled folder."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file

from trainables.card import WEIGHTS, Card, read_card
from trainables.data.dataset import Shape, Split
from trainables.data.prepare import prepare
from trainables.data.sources import Data
from trainables.errors import InputError, JemsweepError
from trainables.evaluation import Evaluation, evaluate
from trainables.methods import method_of
from trainables.networks import Net
from trainables.parsing import parse_training
from trainables.settings import Training
from trainables.trainer import default_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    settings: Training
    classes: tuple[str, ...]
    net: Net

    @classmethod
    def from_weights(
        cls, weights: Path, settings: Training, classes: tuple[str, ...], shape: Shape, device: torch.device
    ) -> Self:
        net = method_of(settings).network(settings, shape, len(classes))
        net.load_state_dict(load_file(weights))
        return cls(settings, classes, net.place(device))

    @classmethod
    def load(cls, folder: Path) -> Self:
        card, weights = read_card(folder), folder / WEIGHTS
        if not weights.is_file() or hashlib.sha256(weights.read_bytes()).hexdigest() != card.sha256:
            raise JemsweepError(f"{weights} is missing, cut off or altered. Pull the model again.")
        return cls.from_weights(weights, parse_training(card.settings), card.classes, card.shape, default_device())

    def evaluate(self, split: Split, name: str) -> Evaluation:
        return evaluate(method_of(self.settings), self.net, self.classes, split, name)


def recorded_split(card: Card, name: str, moved_to: Path | None = None) -> tuple[Split, bool]:
    """The very split on which the sweep scored this model, and whether all its OOD sets could be found."""
    data: Data = replace(card.data, size=card.shape[1], channels=1 if card.shape[0] == 1 else 3)
    if moved_to:
        still_there = data.images and Path(data.images).exists()
        data = replace(data, path=str(moved_to), images=data.images if still_there else None)
    elif gone := data.missing():
        raise InputError(f"The model's data is no longer at {gone}. Say where it is now with --data PATH.")
    ood = {key: source for key, source in card.ood.items() if not source.missing()}
    prepared = prepare(data, ood, card.seed)
    if prepared.fingerprints["data"] != card.fingerprints["data"]:
        raise InputError(f"{data.paths[0]} is not the data that this model was trained with: images or labels differ.")
    split = prepared.split(name)
    needed = [key for key, source in card.ood.items() if name == "test" or source.use == "search"]
    same = [key for key in needed if prepared.fingerprints.get(f"ood.{key}") == card.fingerprints[f"ood.{key}"]]
    for key in sorted(set(needed) - set(same)):
        log.warning("The OOD set %r has moved or changed, so it is left out, and so is the mean over the sets.", key)
    return Split(split.images, {key: split.ood[key] for key in same}), same == needed
