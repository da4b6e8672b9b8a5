"""The Ray actor. It is reused from job to job, and imports torch only once it has one."""

import signal
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from ray import tune

from orchestrator.inputs.loading import Inputs
from orchestrator.tune import internals
from orchestrator.tune.process import CapturedOutput, LocalSetup
from orchestrator.tune.ranks import team_updates
from orchestrator.tune.resources import allocation_of, bundles
from orchestrator.worker.notice import ENDING
from orchestrator.worker.protocol import JobUpdate
from trainables.settings.own_code import OwnCode

POLL = 2.0  # seconds between two looks at whether the node is draining
FAREWELL = "farewell"  # the key of a leaving worker's last update, in a step's result


class PreemptibleWorker(tune.Trainable):
    """Runs one job at a time. Each of Tune's steps returns the job's next update.

    Told of its machine's end, by SIGTERM or by Ray draining the node, it stores a checkpoint and gives its job back.
    Tune would give a worker that ends its job normally the next one. So it sends its last update as a farewell, and
    then fails. `DriverCallback` hands the farewell to the driver in the place of that failure.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory(bundles(config["needs"])) if "needs" in config else None

    def setup(self, config: dict[str, Any], inputs: Inputs, local: LocalSetup | None, code: OwnCode) -> None:  # type: ignore[override]
        code.pin()
        if local:
            local.apply()
        else:
            group = ray.util.get_current_placement_group()
            threading.Thread(target=_watch_nodes, args=[group], name="draining", daemon=True).start()
        self.inputs, self.local, self.code, self.output = inputs, local, code, CapturedOutput()
        self.updates: Generator[JobUpdate] | None = None
        self._said_farewell = False
        signal.signal(signal.SIGTERM, self._on_sigterm)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        """Ends the job, and with it a pruned trial's uploads, threads and ranks."""
        if self.updates:
            self.updates.close()
        self.updates = None

    def step(self) -> dict[str, Any]:
        if self._said_farewell:
            raise RuntimeError("this worker's machine is about to end")
        self.updates = self.updates or self._begin()
        update = self.output.added_to(next(self.updates))
        if not (update.done and ENDING.is_set()):
            return {"update": update, "done": update.done}
        self._said_farewell = True
        farewell = replace(update, notes=[*update.notes, "its worker was told of its end, and has stored its work"])
        return {"update": JobUpdate(done=False), "done": False, FAREWELL: update if update.error else farewell}

    def _begin(self) -> Generator[JobUpdate]:
        """Starts the job. An error in `setup` would instead fail whichever job next met this actor."""
        job, allocation = self.config["job"], allocation_of(self.config["needs"])
        if allocation.workers > 1:
            yield from team_updates(job, self.inputs, allocation, self.local, self.code)
        else:
            from orchestrator.worker.train import work

            yield from work(job, self.inputs, allocation)

    def _on_sigterm(self, number: int, _: object) -> None:
        if not self.updates:
            raise SystemExit(128 + number)
        ENDING.set()


def _watch_nodes(group: Any) -> None:
    """Gives the notice once any node of the trial's workers is draining."""
    while not ENDING.is_set():
        time.sleep(POLL)
        with suppress(OSError, ray.exceptions.RayError):  # the head is out of reach for the moment
            draining = internals.draining_nodes()
            if draining and draining & set(ray.util.placement_group_table(group)["bundles_to_node_id"].values()):
                ENDING.set()
