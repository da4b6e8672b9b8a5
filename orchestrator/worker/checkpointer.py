"""The trainer's checkpoints, in the store. Each is written to this machine's disk, and uploaded in the background."""

import logging
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from orchestrator.records import lease
from orchestrator.records.checkpoints import TRAINING, CheckpointManifest, Checkpoints, DamagedCheckpoint
from orchestrator.records.trial import WeightsFile
from orchestrator.store.base import StoreError, with_retries
from orchestrator.store.write_queue import WriteQueue
from orchestrator.worker.protocol import TrialJob
from trainables.inference.manifest import WEIGHTS
from trainables.inference.sample_grid import grid_png
from trainables.methods.base import State
from trainables.training.checkpointer import for_safetensors, split_state
from trainables.training.progress import Progress

log = logging.getLogger(__name__)


class StoreCheckpointer:
    """Saves and loads one trial's checkpoints for the trainer, without making it wait for the store."""

    def __init__(self, job: TrialJob) -> None:
        self.job = job
        self.checkpoints = Checkpoints(job.records, job.task.trial)
        self.newest: CheckpointManifest | None = None  # the last one that the store has whole
        self.announced: CheckpointManifest | None = None  # the last that the driver was sent, whose files must stay
        self._spooled: set[int] = set()  # checkpoints that may still wait on this disk, by `Progress.work`

    def __enter__(self) -> Self:
        self._spool = TemporaryDirectory(prefix="jemsweep-", ignore_cleanup_errors=True)
        self.write_queue = WriteQueue(self.job.timeouts.store)
        return self

    def __exit__(self, *_: object) -> None:
        self.write_queue.close()
        self._spool.cleanup()

    def unannounced(self) -> CheckpointManifest | None:
        """The newest stored checkpoint, if the driver has not been told of it."""
        self.write_queue.wait(0)
        newest = self.newest  # read once, since the upload thread sets it
        if newest is self.announced:
            return None
        self.announced = newest
        return newest

    def resume(self) -> tuple[State, Progress] | None:
        found = with_retries(lambda: self._first_whole(self.checkpoints.names()), self.job.timeouts.store)
        if not found:
            return None
        state, self.newest = found
        return state, deepcopy(self.newest.progress)

    def load(self, number: int) -> tuple[State, Progress] | None:
        self.write_queue.wait()
        names = [self._kept[number].checkpoint] if number in self._kept else []
        found = with_retries(partial(self._first_whole, names), self.job.timeouts.store)
        return (found[0], found[1].progress) if found else None

    def save(self, state: State, progress: Progress) -> None:
        folder = self._folder(progress.work)
        try:
            folder.mkdir()
            for file, tensors in zip((WEIGHTS, TRAINING), split_state(state), strict=True):
                save_file(for_safetensors(tensors), folder / file)
        except (OSError, SafetensorError) as error:
            raise StoreError(f"Cannot write a checkpoint to {folder}: {error}. Make room, or set TMPDIR.") from None
        self.write_queue.put(progress.work, partial(self._upload, folder, deepcopy(progress)))
        # Those no longer needed are never uploaded, so only a few wait however slow the store is.
        for number in self._spooled - progress.needed():
            if self.write_queue.drop(number):
                shutil.rmtree(self._folder(number))
        self._spooled = (self._spooled | {progress.work}) & progress.needed()

    def show(self, epochs: int, samples: Tensor) -> None:
        key = self.job.records.samples_key(self.job.task.trial, epochs)
        self.write_queue.put(key, partial(self.job.write, key, grid_png(samples)))

    @property
    def _kept(self) -> dict[int, WeightsFile]:
        return self.newest.kept if self.newest else {}

    def _folder(self, number: int) -> Path:
        return Path(self._spool.name, f"{self.job.lease}-{self.job.attempt}-{number}")

    def _upload(self, folder: Path, progress: Progress) -> None:
        self.job.check_lease()
        earlier = self._kept
        manifest = self.checkpoints.write(folder.name, folder, progress, earlier)
        # What the one before needed stays too, in case this one is damaged.
        named = self.announced.kept if self.announced else {}
        self.checkpoints.tidy(folder.name, [*manifest.kept.values(), *earlier.values(), *named.values()])
        self.newest = manifest
        shutil.rmtree(folder)

    def _first_whole(self, names: list[str]) -> tuple[State, CheckpointManifest] | None:
        """Reading the orders raises `Outage` if checkpoints are missing only because the whole sweep is, for now."""
        for name in names:
            try:
                return self.checkpoints.load(name)
            except DamagedCheckpoint as error:
                lease.orders(self.job.records, self.job.lease)
                log.warning("%s Going further back.", error)
        lease.orders(self.job.records, self.job.lease)
        return None
