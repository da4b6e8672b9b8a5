"""`model.json`: what a pulled folder says about its weights. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainables.data.sources import Data, Ood
from trainables.errors import InputError, some
from trainables.parsing import from_json

CARD = "model.json"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class Card:
    format: int = 1
    sweep: str
    sweep_id: str
    model: str
    trial: str
    epoch: int
    provisional: bool  # the best so far, of a sweep that had not finished
    stalled: bool
    settings: dict[str, Any]  # as the trial ended, after any restarts
    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    sha256: str  # of the weights' file
    metrics: dict[str, float]
    # Enough to make the same split again, and to know that it is the same:
    data: Data
    ood: dict[str, Ood]
    seed: int
    fingerprints: dict[str, str]


def read_card(folder: Path) -> Card:
    if (folder / CARD).is_file():
        return from_json(Card, (folder / CARD).read_bytes(), folder / CARD)
    if below := sorted(str(card.parent) for card in folder.glob(f"*/{CARD}")):
        raise InputError(f"{folder} holds a folder for each model. Name one of them: {some(below)}.")
    raise InputError(f"{folder} is not a pulled model: it has no {CARD}. `jemsweep pull` makes one.")
