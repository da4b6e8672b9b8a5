"""What passes between the driver and a worker. Imports no torch."""

import socket
from dataclasses import dataclass, field, replace

from orchestrator.records.checkpoints import CheckpointManifest
from orchestrator.records.lease import REPLACED, is_anothers, orders
from orchestrator.records.storage import Records
from orchestrator.records.trial import Tested, WeightsFile
from orchestrator.records.usage import Shortage, Usage
from orchestrator.search.scheduler import WorkItem
from search_spaces.schema import Timeouts
from trainables.data.dataset import TrainingData
from trainables.data.prepared import Prepared
from trainables.errors import JemsweepError
from trainables.evaluation.objective import Objective
from trainables.settings import Training


@dataclass(frozen=True, kw_only=True)
class Job:
    """A task with all that a worker needs to do it. A plain one fits the baselines."""

    task: WorkItem
    records: Records
    lease: int  # the number of the driver's lease
    ticket: str = ""  # and its ticket
    timeouts: Timeouts
    code: str | None  # the folder of the user's own modules
    key: str = ""  # under which a test or the baselines store their predictions

    @property
    def pulse(self) -> float:
        """The seconds between two updates, at most."""
        return min(10.0, self.timeouts.worker / 4)

    def check_lease(self) -> None:
        """Call it before a write, since the sweep may have been taken over or deleted while this worker was held up."""
        if REPLACED in orders(self.records, self.lease) or is_anothers(self.records, self.lease, self.ticket):
            raise JemsweepError("another driver has taken the sweep over")

    def write(self, key: str, content: bytes) -> None:
        self.check_lease()
        self.records.store.write(key, content)


@dataclass(frozen=True, kw_only=True)
class TrialJob(Job):
    """A job that trains or tests one trial."""

    settings: Training
    objective: Objective
    require: dict[str, tuple[float, float]] = field(default_factory=dict)
    seed: int
    fraction: float  # of the training images to use
    labelled: int | None = None  # the training patients whose labels it gets
    attempt: int
    rungs: frozenset[int]  # the epochs after which halving may stop it
    weights: WeightsFile | None  # to test
    positive: int | None = None  # the number of the positive class
    keep_features: bool = True
    usage: Usage = field(default_factory=Usage)  # of its earlier attempts

    def own_split(self, prepared: Prepared) -> Prepared:
        """The data as this trial trains and validates on it. A repeat and a fold each have a split of their own."""
        return prepared.for_trial(self.task.repeat, self.task.fold)

    def training_data(self, prepared: Prepared) -> TrainingData:
        data = self.own_split(prepared).training(self.fraction, self.labelled)
        return replace(data, val=replace(data.val, positive=self.positive))


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """A worker's share of its machine, and its place among the job's workers."""

    cpus: float = 1
    gpus: float = 0
    workers: int = 1
    rank: int = 0
    first_at: tuple[str, int] = ("", 0)  # the address and port at which the first worker waits for the others
    listener: socket.socket | None = None  # the first worker's, at that port


@dataclass(frozen=True, kw_only=True, repr=False)  # or Tune would spell each one out, for debug lines that it drops
class JobUpdate:
    """What a worker sends the driver about its job. An empty one says only that the worker is alive."""

    done: bool
    checkpoint: CheckpointManifest | None = None  # one that the store has, whole
    tested: Tested | None = None
    host: str | None = None  # the worker's machine, in a training job's first update
    device: str | None = None  # likewise: "cpu", or the GPU's name
    usage: Usage | None = None  # of the trial's training so far
    error: str | None = None
    shortage: Shortage | None = None  # if the error was that it ran out of memory
    trace: str = ""  # the error's traceback
    printed: str = ""  # to standard output and error, since the last update
    hopeless: bool = False  # the error would only come again
    fatal: bool = False  # it is the store's, the disk's or the machine's, and would meet every trial
    notes: list[str] = field(default_factory=list)  # warnings that the worker logged
