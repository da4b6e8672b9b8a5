"""What passes between the driver and a worker. Imports no torch."""

from dataclasses import dataclass, field

from orchestrator.records.checkpoints import CheckpointManifest
from orchestrator.records.sweep import Records, Tested, Weights
from orchestrator.search.scheduler import Task
from search_spaces.schema import Timeouts
from trainables.evaluation.objective import Objective
from trainables.settings import Training


@dataclass(frozen=True, kw_only=True)
class Job:
    task: Task
    records: Records
    lease: int
    timeouts: Timeouts
    code: str | None  # the folder of the user's own modules
    key: str = ""  # under which a test or a survey stores its predictions


@dataclass(frozen=True, kw_only=True)
class TrialJob(Job):
    settings: Training
    objective: Objective
    seed: int
    split_seed: int
    fraction: float
    attempt: int
    rungs: frozenset[int]
    weights: Weights | None  # to test


@dataclass(frozen=True, kw_only=True)
class JobUpdate:
    """One with nothing in it says that the worker is still at work."""

    done: bool
    checkpoint: CheckpointManifest | None = None  # one that the store has, whole
    tested: Tested | None = None
    error: str | None = None
    trace: str = ""
    hopeless: bool = False  # the error would only come again
    fatal: bool = False  # it is the store's or the disk's, and would meet every trial
    notes: list[str] = field(default_factory=list)
