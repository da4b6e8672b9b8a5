"""`model.json`: what a pulled folder says about its weights. Imports no torch."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainables.errors import InputError, JemsweepError, some
from trainables.evaluation.review import Review
from trainables.settings.parsing import from_json
from trainables.settings.preprocessing import DIGITS_RANGE, FIRST_READING, Preprocessing
from trainables.settings.references import is_reference
from trainables.settings.sources import DIGITS, Data, Ood

MODEL_MANIFEST = "model.json"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class ModelManifest:
    """Where a pulled model came from, how to build it, how it reads images and what it scored."""

    format: int = 3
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
    preprocessing: Preprocessing | None = None  # None if its sweep was stored before format 3
    sha256: str  # of the weights' file
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, of the headline test metrics
    review: Review | None = None  # format 1 has none
    reviewed: dict[str, float] = field(default_factory=dict)  # the share of the test images, and of each OOD set's
    # Enough to make the same split again, and to know that it is the same:
    data: Data
    ood: dict[str, Ood]
    seed: int
    fingerprints: dict[str, str]
    repeat: int = 0  # a repeat may have drawn other validation patients
    store: str | None = None  # which holds the decoded images, if the sweep ran on a cluster

    @property
    def known_preprocessing(self) -> Preprocessing:
        """The stored one, or as much of it as an earlier format tells."""
        channels, size, _ = self.shape
        return self.preprocessing or Preprocessing(
            size=size,
            channels=channels,
            pixel_range=self.data.pixel_range,
            detected_range=DIGITS_RANGE if self.data.path == DIGITS else None,
            reading=FIRST_READING,
        )

    @property
    def lacks_detected_range(self) -> bool:
        """Whether it was trained on arrays whose range an earlier format did not record."""
        is_arrays = any(path.lower().endswith((".npz", ".npy")) or is_reference(path) for path in self.data.paths)
        return is_arrays and not self.preprocessing and not self.data.pixel_range


def read_manifest(folder: Path) -> ModelManifest:
    file = folder / MODEL_MANIFEST
    if file.is_file():
        return from_json(ModelManifest, file.read_bytes(), file)
    subfolders = sorted(str(manifest.parent) for manifest in folder.glob(f"*/{MODEL_MANIFEST}"))
    if subfolders:
        raise InputError(f"{folder} holds a folder for each model. Name one of them: {some(subfolders)}.")
    raise InputError(f"{folder} is not a pulled model: it has no {MODEL_MANIFEST}. `jemsweep pull` makes one.")


def verified_weights(folder: Path, manifest: ModelManifest) -> Path:
    weights = folder / WEIGHTS
    if not weights.is_file() or sha256_of(weights) != manifest.sha256:
        raise JemsweepError(f"{weights} is missing, cut off or altered. Pull the model again.")
    return weights


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
