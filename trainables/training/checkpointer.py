"""Where a trainer keeps its checkpoints. They are its only snapshots: it holds no old state in memory."""

from collections import Counter
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from torch import Tensor

from trainables.methods.base import START, State
from trainables.training.progress import Progress


class Checkpointer(Protocol):
    """Stores a run's checkpoints and pictures of its samples."""

    def save(self, state: State, progress: Progress) -> None:
        """Stores a checkpoint as number `progress.work`. Any that is not in `progress.needed()` may then go."""

    def load(self, number: int) -> tuple[State, Progress] | None:
        """None if that checkpoint is missing or damaged."""

    def show(self, epochs: int, samples: Tensor) -> None:
        """Keeps a picture of the samples after this many epochs, undone ones included."""


def for_safetensors(state: State) -> State:
    """safetensors takes neither device memory, nor channels-last tensors, nor two that share memory as tied ones do."""
    plain = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    uses = Counter(tensor.untyped_storage().data_ptr() for tensor in plain.values())
    return {name: one.clone() if uses[one.untyped_storage().data_ptr()] > 1 else one for name, one in plain.items()}


def split_state(state: State) -> tuple[State, State]:
    """What a pulled model holds, and what only training needs."""
    pulled = {name for name in state if name.startswith(("model.", START))}
    weights = {name.removeprefix("model."): state[name] for name in pulled}
    return weights, {name: tensor for name, tensor in state.items() if name not in pulled}


def join_state(weights: State, training: State) -> State:
    return {name if name.startswith(START) else f"model.{name}": tensor for name, tensor in weights.items()} | training


class TemporaryCheckpointer:
    """For a run outside a sweep: a folder that lasts as long as this object."""

    def __init__(self) -> None:
        self.folder = TemporaryDirectory(prefix="jemsweep-")
        self.progress: dict[int, Progress] = {}

    def save(self, state: State, progress: Progress) -> None:
        from safetensors.torch import save_file  # here, so that training steps need nothing but torch

        save_file(for_safetensors(state), self._path(progress.work))
        self.progress[progress.work] = deepcopy(progress)
        for number in self.progress.keys() - progress.needed():
            del self.progress[number]
            self._path(number).unlink()

    def load(self, number: int) -> tuple[State, Progress] | None:
        from safetensors.torch import load_file

        if number not in self.progress:
            return None
        return load_file(self._path(number)), deepcopy(self.progress[number])

    def show(self, epochs: int, samples: Tensor) -> None:
        pass

    def _path(self, number: int) -> Path:
        return Path(self.folder.name, f"{number}.safetensors")
