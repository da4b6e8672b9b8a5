"""The Ray actor. It is reused from job to job, and imports torch only once it has one."""

import logging
import os
import sys
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from typing import Any

from ray import tune

from orchestrator.inputs.loading import Inputs
from orchestrator.worker.printed import Printed
from orchestrator.worker.protocol import JobUpdate
from trainables.data.cache import cache_folder


@dataclass(frozen=True)
class LocalSetup:
    """What the workers of a private Ray take over from the driver."""

    home: str  # Ray starts them in a scratch home, but ~/.aws and the caches of weights are in the user's
    path: tuple[str, ...]  # the driver's `sys.path`

    def apply(self) -> None:
        os.environ["HOME"] = self.home
        sys.path += [folder for folder in self.path if folder not in sys.path]


class Worker(tune.Trainable):
    """Runs one job at a time. Each of Tune's steps returns the job's next update."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config["needs"]]) if "needs" in config else None

    def setup(self, config: dict[str, Any], inputs: Inputs, local: LocalSetup | None) -> None:  # type: ignore[override]
        if local:
            local.apply()
        self.inputs = inputs
        self.updates: Generator[JobUpdate] | None = None
        self.warnings = BufferingHandler(capacity=1000)
        self.warnings.setLevel(logging.WARNING)
        for package in ("trainables", "orchestrator"):
            logging.getLogger(package).addHandler(self.warnings)
        self.printed = Printed()
        sys.stdout, sys.stderr = self.printed.watching(sys.stdout), self.printed.watching(sys.stderr)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        """Ends the job, and with it a pruned trial's uploads and threads."""
        if self.updates:
            self.updates.close()
        self.updates = None

    def step(self) -> dict[str, Any]:
        self.updates = self.updates or self._begin()
        update = next(self.updates)
        notes = [record.getMessage() for record in self.warnings.buffer]
        update = replace(update, notes=notes, printed=self.printed.take())
        self.warnings.flush()
        return {"update": update, "done": update.done}

    def _begin(self) -> Generator[JobUpdate]:
        """Starts the job. An error in `setup` would instead fail whichever job next met this actor."""
        from orchestrator.worker.train import updates

        return updates(self.config["job"], self.inputs, claim_device(self.config["needs"]))


def claim_device(needs: Mapping[str, float]) -> Any:
    """Sets torch up for this share of a machine, and returns the device to train on."""
    # Compiled kernels serve every trial of the node, and later sweeps.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "kernels"))
    import torch

    torch.set_num_threads(max(1, int(needs["CPU"])))
    if needs["GPU"] > 0 and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        torch.cuda.empty_cache()  # what the last job left, which others on this GPU may need
        return torch.device("cuda")
    if needs["GPU"]:
        logging.getLogger(__name__).warning("Ray gave it a GPU that PyTorch cannot use, so it runs on the CPU.")
    return torch.device("cpu")
