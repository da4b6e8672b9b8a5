"""One trial on several workers. Each rank is an actor of its own, in its bundle of the trial's placement group.

Tune's actor only watches them and passes the first one's updates on. It takes part in no exchange, so it notices at
once when a rank dies or fails, and ends the others, which would wait for that rank. They also end if it is killed.
"""

import socket
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from orchestrator.inputs.loading import Inputs
from orchestrator.tune.process import CapturedOutput, LocalSetup
from orchestrator.worker import notice
from orchestrator.worker.protocol import Allocation, Job, JobUpdate
from trainables.settings.own_code import OwnCode

SETTLING = 1.0  # seconds in which the other ranks may report, once one has failed


class Rank:
    """One of a trial's workers. It lasts for one attempt."""

    def __init__(self, job: Job, inputs: Inputs, local: LocalSetup | None, code: OwnCode) -> None:
        code.pin()
        if local:
            local.apply()
        self.job, self.inputs, self.output = job, inputs, CapturedOutput()
        self.address = ray.util.get_node_ip_address()
        self.listener: socket.socket | None = None

    def listen(self) -> tuple[str, int]:
        """On the first rank: where the others are to find it. torch itself would listen on every interface."""
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        self.listener = socket.create_server((self.address, 0), family=family)
        return self.address, self.listener.getsockname()[1]

    def begin(self, allocation: Allocation) -> None:
        from orchestrator.worker.train import work
        from trainables.training.distributed import use_interface_of

        use_interface_of(self.address)
        self.updates = work(self.job, self.inputs, replace(allocation, listener=self.listener))

    def next_update(self, ending: bool = False) -> JobUpdate:
        if ending:
            notice.ENDING.set()
        return self.output.added_to(next(self.updates))


def team_updates(
    job: Job, inputs: Inputs, allocation: Allocation, local: LocalSetup | None, code: OwnCode
) -> Generator[JobUpdate]:
    """The updates of a job that `allocation.workers` ranks do together, each with that allocation's share."""
    group = ray.util.get_current_placement_group()
    assert group, "Tune places every trial in a group"
    actor, stored = ray.remote(Rank), ray.put(inputs)
    ranks: list[Any] = [
        actor.options(
            num_cpus=allocation.cpus,
            num_gpus=allocation.gpus,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank),
        ).remote(job, stored, local, code)
        for rank in range(allocation.workers)
    ]
    try:
        for update in _relayed(ranks, allocation):
            if update.done:
                break
            yield update
    finally:
        for rank in ranks:
            ray.kill(rank)
    yield update


def _relayed(ranks: list[Any], allocation: Allocation) -> Generator[JobUpdate]:
    """The first rank's updates, until any rank fails. The others send only one, at their end."""
    try:
        meeting_point = ray.get(ranks[0].listen.remote())
        ray.get(
            [rank.begin.remote(replace(allocation, rank=n, first_at=meeting_point)) for n, rank in enumerate(ranks)]
        )
    except ray.exceptions.RayActorError:
        yield JobUpdate(done=True, error=f"one of its {len(ranks)} workers died as it started")
        return

    awaited = {rank.next_update.remote(): number for number, rank in enumerate(ranks)}
    while True:
        (ready,), _ = ray.wait(list(awaited))
        number = awaited.pop(ready)
        update = _received(ready, number, len(ranks))
        if update.error:
            others = ray.wait(list(awaited), num_returns=len(awaited), timeout=SETTLING)[0] if awaited else []
            updates = [update, *(_received(other, awaited[other], len(ranks)) for other in others)]
            # A death has no traceback, and is the cause of the broken connections that the others report.
            yield min((one for one in updates if one.error), key=lambda one: bool(one.trace))
            return
        if number == 0:
            yield update
            awaited[ranks[0].next_update.remote(notice.ENDING.is_set())] = 0


def _received(answer: Any, rank: int, workers: int) -> JobUpdate:
    try:
        return ray.get(answer)
    except ray.exceptions.RayActorError:
        return JobUpdate(done=True, error=f"worker {rank + 1} of its {workers} died")
