"""A worker that is told of its end, as a spot machine is, stores a checkpoint and gives its job back."""

import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray

from orchestrator.tune import internals
from orchestrator.tune.actor import Worker
from orchestrator.worker.notice import ENDING
from orchestrator.worker.protocol import JobUpdate

POLL = 2.0  # seconds between two looks at whether the node is draining
FAREWELL = "farewell"  # the key of a leaving worker's last update, in a step's result


class PreemptibleWorker(Worker):
    """It is told by SIGTERM, or by Ray, which drains a node when `ray start --block` gets SIGTERM.

    Tune would give a worker that ends its job normally the next one. So this one sends its last update as a farewell,
    and then fails. `DriverCallback` hands the farewell to the driver in the place of that failure.
    """

    def setup(self, config: dict[str, Any], **parameters: Any) -> None:  # type: ignore[override]
        super().setup(config, **parameters)
        self._has_job = self._said_farewell = False
        signal.signal(signal.SIGTERM, self._on_sigterm)
        if not parameters["local"]:
            group = ray.util.get_current_placement_group()
            threading.Thread(target=_watch_nodes, args=[group], name="draining", daemon=True).start()

    def step(self) -> dict[str, Any]:
        if self._said_farewell:
            raise RuntimeError("this worker's machine is about to end")
        self._has_job = True
        result = super().step()
        if not (result["done"] and ENDING.is_set()):
            return result
        self._said_farewell = True
        last = result["update"]
        farewell = replace(last, notes=[*last.notes, "its worker was told of its end, and has stored its work"])
        return {"update": JobUpdate(done=False), "done": False, FAREWELL: last if last.error else farewell}

    def cleanup(self) -> None:
        super().cleanup()
        self._has_job = False

    def _on_sigterm(self, number: int, _: object) -> None:
        if not self._has_job:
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
