"""`model.json`: what a pulled folder says about its weights. Imports no torch."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from trainables.data.positive import number_of, positive_of
from trainables.errors import InputError, JemsweepError, some
from trainables.evaluation import external
from trainables.evaluation.metric_names import EXTERNAL
from trainables.evaluation.review import Review
from trainables.migrations.models import migrate_model
from trainables.settings.parsing import from_json
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Data, Ood

if TYPE_CHECKING:
    from trainables.tasks import Task

MODEL_MANIFEST = "model.json"
WEIGHTS = "model.safetensors"
FITTED = "fitted.safetensors"
TABLE = "table.json.gz"


@dataclass(frozen=True, kw_only=True)
class FittedSummary:
    """What `fitted.safetensors` holds."""

    sha256: str = ""  # empty in the file's own copy of this
    scores: tuple[str, ...]  # those that its detectors add to a prediction
    calibration: str  # in words
    images: int  # held out, on which the calibration and the thresholds were fitted
    site: str | None = None  # the path of those images, if `calibrate` was given them
    sensitivity: float | None = None  # at which `predict` calls a finding. With none, it calls it from a half
    # For each class, by a name such as "sensitivity 0.9": the raw probability from which it is called. `with_fitted`
    # works them out.
    operating_points: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, file: Path) -> "FittedSummary":
        from safetensors import safe_open

        with safe_open(file, "numpy") as tensors:
            return replace(from_json(cls, tensors.metadata()["summary"].encode(), file), sha256=sha256_of(file))


@dataclass(frozen=True, kw_only=True)
class Member:
    """One training in an ensemble of folds or repeats."""

    trial: str
    file: str
    sha256: str
    repeat: int = 0
    fold: int = 0

    def __post_init__(self) -> None:
        if Path(self.file).name != self.file:
            raise ValueError(f"a member's file lies in the model's folder, and {self.file} does not")


@dataclass(frozen=True, kw_only=True)
class ModelManifest:
    """Where a pulled model came from, how to build it, how it reads images and what it scored."""

    format: int = 4
    sweep: str
    sweep_id: str
    model: str
    trial: str
    epoch: int
    provisional: bool  # the best so far, of a sweep that had not finished
    stalled: bool
    settings: dict[str, Any]  # as they stood at its epoch, after the restarts before it
    recipe: str | None = None  # which its trial drew, where several were searched
    classes: tuple[str, ...]
    multilabel: bool = False
    shape: tuple[int, int, int]
    preprocessing: Preprocessing
    sha256: str  # of the weights' file
    code: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's own modules, by its name
    fitted: FittedSummary | None = None
    calibrated_on: tuple[str, ...] = ()  # the digests of a site's images, if `calibrate` was given them
    members: tuple[Member, ...] = ()  # of an ensemble. The first is the trial that the other fields describe
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, of the chief test metrics
    review: Review | None = None  # the rule where there are no detectors
    reviewed: dict[str, float] = field(default_factory=dict)  # the share of the test images, and of each OOD set's
    shortcuts: dict[str, dict[str, Any]] = field(default_factory=dict)  # of its data, as `jemsweep data` found them
    table: str | None = None  # the SHA-256 of the file that tells its images and their splits
    reading: int | None = None  # for `migrations` alone: by which earlier rules a model with no table read its data
    # Where its images were, and how they were split:
    data: Data
    ood: dict[str, Ood]
    seed: int
    fingerprints: dict[str, str]
    repeat: int = 0  # a repeat may have drawn other validation patients
    fold: int = 0  # likewise, with the sweep's `search.folds` and `search.fold_by`:
    folds: int = 0
    fold_by: str | None = None
    robust: bool = False  # whether validation had shifted copies of its images
    store: str | None = None  # which holds the decoded images, if the sweep ran on a cluster

    @property
    def task(self) -> "Task":
        from trainables.tasks import task_for  # here, so that `status` need not import NumPy

        return task_for(len(self.classes), self.multilabel)

    @property
    def positive(self) -> int | None:
        """The number of the positive class."""
        return number_of(positive_of(self.classes, self.multilabel, self.data.positive), self.classes)

    @property
    def external_sets(self) -> list[str]:
        return [key.removeprefix("tests.") for key in self.fingerprints if key.startswith("tests.")]

    def failures(self, quote: Callable[[str], str] = str) -> list[str]:
        """A clause for each of the sweep's external sets on which it has failed."""
        here, clauses = external.under("test", self.metrics, self.intervals), []
        for name in self.external_sets:
            there = external.under(f"{EXTERNAL}/{name}", self.metrics, self.intervals)
            clauses += external.failures(quote(name), there, here, self.classes, self.positive, quote)[:1]
        return clauses

    def with_fitted(self, file: Path) -> Self:
        """With the summary of that file, and the operating points that its held-out predictions give."""
        from safetensors import safe_open

        from trainables.evaluation.operating_points import usual_points  # which imports NumPy

        summary = FittedSummary.of(file)
        with safe_open(file, "numpy") as tensors:
            log_probabilities, labels = map(tensors.get_tensor, ("log_probabilities", "labels"))
        points = usual_points(log_probabilities, labels, self.classes, self.positive, summary.sensitivity)
        return replace(self, fitted=replace(summary, operating_points=points))

    @property
    def trained(self) -> "tuple[Member | ModelManifest, ...]":
        """The trainings that it is made of. Each tells its `repeat` and its `fold`."""
        return self.members or (self,)

    @property
    def name(self) -> str:
        """What it is, in a few words."""
        if self.members:
            return f"the ensemble of {some([member.trial for member in self.members], 10)}"
        return f"{self.trial}, epoch {self.epoch}"


def read_manifest(folder: Path) -> ModelManifest:
    file = folder / MODEL_MANIFEST
    if file.is_file():
        return from_json(ModelManifest, file.read_bytes(), file, migrate_model)
    subfolders = sorted(str(manifest.parent) for manifest in folder.glob(f"*/{MODEL_MANIFEST}"))
    if subfolders:
        raise InputError(f"{folder} holds a folder for each model. Name one of them: {some(subfolders)}.")
    raise InputError(f"{folder} is not a pulled model: it has no {MODEL_MANIFEST}. `jemsweep pull` makes one.")


def verified_weights(folder: Path, manifest: ModelManifest) -> Path:
    return verified(folder / WEIGHTS, manifest.sha256)


def verified(file: Path, sha256: str) -> Path:
    if not file.is_file() or sha256_of(file) != sha256:
        raise JemsweepError(f"{file} is missing, cut off or altered. Pull the model again.")
    return file


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
