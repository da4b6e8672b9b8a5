"""A trial's checkpoints in the store. Only `load` imports torch: elsewhere they are files with hashes.

Each is a folder LEASE-ATTEMPT-STEP, so that what a replaced worker still writes never outranks its successor's.
It exists once its `checkpoint.json` does, which is written last.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.records.storage import Records
from orchestrator.records.trial import Trial, WeightsFile
from trainables.errors import JemsweepError
from trainables.inference.manifest import WEIGHTS, sha256_of
from trainables.settings.parsing import from_json, to_json
from trainables.training.progress import Progress, best_epoch

CHECKPOINT_MANIFEST = "checkpoint.json"
TRAINING = "training.safetensors"


class DamagedCheckpoint(JemsweepError):
    """A checkpoint is missing, cut off or altered."""


@dataclass(frozen=True, kw_only=True)
class CheckpointManifest:
    """What `checkpoint.json` holds: the files' hashes, and how far training had come."""

    format: int = 1
    hashes: dict[str, str]  # SHA-256 of each file
    progress: Progress
    kept: dict[int, WeightsFile]  # the checkpoints still needed, this one among them, by `Progress.work`

    @property
    def best(self) -> WeightsFile | None:
        epoch = best_epoch(self.progress.epochs)
        return self.kept[epoch.checkpoint] if epoch else None

    def recorded_in(self, trial: Trial) -> Trial:
        """The trial as this checkpoint has it, even if that cuts its record back."""
        progress = self.progress
        return replace(
            trial,
            state=progress.outcome or "running",
            reason=progress.reason,
            crashes=0 if progress.work > trial.work else trial.crashes,
            step=progress.step,
            work=progress.work,
            seconds=progress.seconds,
            epochs=progress.epochs,
            restarts=progress.restarts,
            weights=self.best,
            kept=None,
        )


@dataclass(frozen=True)
class Checkpoints:
    """One trial's checkpoints in the store."""

    records: Records
    trial: str

    def key(self, *parts: str) -> str:
        return self.records.key("trials", self.trial, "checkpoints", *parts)

    def names(self) -> list[str]:
        """Newest first."""
        names = [name for name, file in self._files() if file == CHECKPOINT_MANIFEST]
        return sorted(names, key=_sort_key, reverse=True)

    def manifest(self, name: str) -> CheckpointManifest:
        store, key = self.records.store, self.key(name, CHECKPOINT_MANIFEST)
        stored = store.read(key)
        try:
            return from_json(CheckpointManifest, stored or b"", store.address(key))
        except JemsweepError as error:
            raise DamagedCheckpoint(str(error)) from None

    def fetch(self, name: str, file: str, sha256: str, folder: Path) -> Path:
        """Copies one verified file into a folder."""
        store, key = self.records.store, self.key(name, file)
        if not store.download(key, folder / file):
            raise DamagedCheckpoint(f"{store.address(key)} is missing.")
        if sha256_of(folder / file) != sha256:
            raise DamagedCheckpoint(f"{store.address(key)} is cut off or altered: its hash is not the recorded one.")
        return folder / file

    def load(self, name: str) -> tuple[dict[str, Any], CheckpointManifest]:
        """A trainer's state, from verified files."""
        from safetensors.torch import load_file

        from trainables.training.checkpointer import join_state

        manifest = self.manifest(name)
        with TemporaryDirectory() as folder:
            files = [self.fetch(name, file, manifest.hashes[file], Path(folder)) for file in (WEIGHTS, TRAINING)]
            return join_state(*map(load_file, files)), manifest

    def write(
        self, name: str, folder: Path, progress: Progress, earlier: Mapping[int, WeightsFile]
    ) -> CheckpointManifest:
        """Uploads the two files in `folder`, and then their manifest. `earlier` is what the last manifest kept."""
        hashes = {file: sha256_of(folder / file) for file in (WEIGHTS, TRAINING)}
        known = {**earlier, progress.work: WeightsFile(name, hashes[WEIGHTS])}
        kept = {number: known[number] for number in sorted(progress.needed()) if number in known}
        manifest = CheckpointManifest(hashes=hashes, progress=progress, kept=kept)
        for file in hashes:
            self.records.store.upload(self.key(name, file), folder / file)
        self.records.store.write(self.key(name, CHECKPOINT_MANIFEST), to_json(manifest, indent=None))
        return manifest

    def tidy(self, newest: str, stay: Iterable[WeightsFile]) -> None:
        """Deletes all checkpoints but `stay`, unless a later worker has taken the trial over and may need them."""
        found = self._files()
        if all(_sort_key(name)[:2] <= _sort_key(newest)[:2] for name, _ in found):
            self._keep_only(found, {weights.checkpoint for weights in stay}, (CHECKPOINT_MANIFEST, WEIGHTS, TRAINING))

    def shrink(self, best: WeightsFile | None) -> None:
        """Deletes all but the best weights. The trial can then still be pulled, but not trained on."""
        self._keep_only(self._files(), [best.checkpoint] if best else [], (CHECKPOINT_MANIFEST, WEIGHTS))

    def _files(self) -> list[tuple[str, str]]:
        """The checkpoint and the name of each stored file. Whatever else lies among them is left alone."""
        named = re.compile(re.escape(self.key("")) + r"([0-9]+-[0-9]+-[0-9]+)/([^/]+)")
        matches = map(named.fullmatch, self.records.store.keys(self.key()))
        return [(match[1], match[2]) for match in matches if match]

    def _keep_only(self, found: list[tuple[str, str]], names: Collection[str], files: Collection[str]) -> None:
        for name, file in found:  # sorted, so a manifest goes before the files that it names
            if name not in names or file not in files:
                self.records.store.delete(self.key(name, file))


def _sort_key(name: str) -> list[int]:
    """A checkpoint's lease, attempt and step."""
    return [int(number) for number in name.split("-")]
