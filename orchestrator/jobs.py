"""What passes between the driver and a worker. Imports no torch."""

from dataclasses import dataclass, field

from orchestrator.plan import Task
from orchestrator.records import Records, Weights
from trainables.data.dataset import Split, TrainingData
from trainables.objective import Objective
from trainables.settings import Training


@dataclass(frozen=True)
class ModelData:
    training: TrainingData
    test: Split  # for winners alone


@dataclass(frozen=True, kw_only=True)
class Job:
    task: Task
    records: Records
    trial: str
    settings: Training
    objective: Objective
    seed: int
    lease: int
    attempt: int
    weights: Weights | None  # to test


@dataclass(frozen=True, kw_only=True)
class Report:
    done: bool
    checkpoint: str | None = None  # the newest, from which the driver reads all else
    test_metrics: dict[str, float] | None = None
    error: str | None = None
    hopeless: bool = False  # the error would only come again
    notes: list[str] = field(default_factory=list)
