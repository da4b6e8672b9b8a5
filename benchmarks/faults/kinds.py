"""The kinds of fault. Each begins, yields for how many seconds it lasts, and is then mended.

One that finds nothing to strike returns without yielding, and is not counted.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any, TypeVar
from uuid import uuid4

import psutil

from benchmarks.faults.lab import NAME, Lab, Rule
from orchestrator.store.folder import FolderStore
from tests.gateway import HANG_UP, LOSE_REPLY

T = TypeVar("T")
Fault = Callable[[Lab, Random], Iterator[float]]

LEASE, WORKER, STORE = 8, 60, 25  # the sweeps' timeouts, in seconds. Some faults outlast them, and most do not
TIMEOUTS = {"checkpoint": 1, "lease": LEASE, "worker": WORKER, "store": STORE}
PREEMPTION = 2  # Ray's code for that reason to drain a node


def killed_driver(lab: Lab, random: Random) -> Iterator[float]:
    yield from _killed(_one_of(lab.live_drivers(), random))


def frozen_driver(lab: Lab, random: Random) -> Iterator[float]:
    yield from _frozen(_one_of(lab.live_drivers(), random), _around(LEASE, random))


def second_driver(lab: Lab, random: Random) -> Iterator[float]:
    if lab.live_drivers():
        lab.start_driver("resume", NAME)
        yield 0


def killed_worker(lab: Lab, random: Random) -> Iterator[float]:
    yield from _killed(_one_of(lab.workers(), random))


def frozen_worker(lab: Lab, random: Random) -> Iterator[float]:
    yield from _frozen(_one_of(lab.workers(), random), _around(WORKER, random))


def killed_node(lab: Lab, random: Random) -> Iterator[float]:
    for node in _one_of(lab.nodes(), random):
        yield from _killed(lab.processes_of(node))


def frozen_node(lab: Lab, random: Random) -> Iterator[float]:
    for node in _one_of(lab.nodes(), random):
        yield from _frozen(lab.processes_of(node), _around(15, random))


def preempted_node(lab: Lab, random: Random) -> Iterator[float]:
    """It is told of its end, and ends some seconds later."""
    from ray.exceptions import RayError

    for node in _one_of(lab.nodes(), random):
        notice = random.uniform(3, 15)
        deadline = int(1000 * (time.time() + notice))
        with suppress(RayError):  # it is frozen, and misses its notice
            node.get_gcs_client().drain_node(node.node_id, PREEMPTION, "spot", deadline, timeout=3)
        yield notice
        _signal(lab.processes_of(node), psutil.Process.kill)


def cut_network(lab: Lab, random: Random) -> Iterator[float]:
    """Nothing reaches S3 or MLflow: requests hang, and then break."""
    seconds = _around(STORE, random)
    until = time.monotonic() + seconds

    def hang(request: Any) -> str:
        time.sleep(max(0, until - time.monotonic()))
        return HANG_UP

    yield from _ruled([lab.s3_rules, lab.mlflow_rules], hang, seconds)


def slow_network(lab: Lab, random: Random) -> Iterator[float]:
    delay = random.uniform(0.1, 1)
    yield from _ruled([lab.s3_rules, lab.mlflow_rules], lambda request: time.sleep(delay), random.uniform(2, 8))


def s3_errors(lab: Lab, random: Random) -> Iterator[float]:
    error = random.choice([(500, "InternalError"), (503, "SlowDown"), (403, "ExpiredToken")])
    if not isinstance(lab.records.store, FolderStore):
        yield from _ruled([lab.s3_rules], _sometimes(error, random), random.uniform(2, 8))


def lost_replies(lab: Lab, random: Random) -> Iterator[float]:
    yield from _ruled([lab.s3_rules, lab.mlflow_rules], _sometimes(LOSE_REPLY, random), random.uniform(2, 8))


def mlflow_down(lab: Lab, random: Random) -> Iterator[float]:
    yield from _ruled([lab.mlflow_rules], lambda request: HANG_UP, random.uniform(2, 20))


def full_disk(lab: Lab, random: Random) -> Iterator[float]:
    if lab.disk_is_small:
        ballast = lab.disk / f"ballast-{uuid4().hex}"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        yield random.uniform(1, 4)
        ballast.unlink(missing_ok=True)


def vanished_store(lab: Lab, random: Random) -> Iterator[float]:
    store, seconds = lab.records.store, _around(STORE, random)
    if not isinstance(store, FolderStore):
        yield from _ruled([lab.s3_rules], lambda request: (404, "NoSuchBucket"), seconds)
        return
    away = store.root.with_name("away")
    try:
        store.root.rename(away)
    except OSError:  # it is away already
        return
    yield seconds
    if store.root.exists():  # the sweep has begun it anew, which `checks.leftovers` reports
        store.root.rename(store.root.with_name(f"split-{uuid4().hex}"))
    away.rename(store.root)


# With each, how often it is drawn. A fault that ends processes costs seconds of CPU, since their successors must start.
FAULTS: dict[Fault, int] = {
    killed_driver: 2,
    frozen_driver: 2,
    second_driver: 2,
    killed_worker: 3,
    frozen_worker: 2,
    killed_node: 1,
    frozen_node: 1,
    preempted_node: 1,
    cut_network: 2,
    slow_network: 3,
    s3_errors: 4,
    lost_replies: 4,
    mlflow_down: 3,
    full_disk: 1,
    vanished_store: 2,
}


def _around(timeout: float, random: Random) -> float:
    """One time in five, longer than the timeout."""
    return timeout * (random.uniform(1.1, 1.5) if random.random() < 0.2 else random.uniform(0.05, 0.3))


def _one_of(items: Sequence[T], random: Random) -> list[T]:
    return random.sample(items, min(1, len(items)))


def _sometimes(verdict: Any, random: Random) -> Rule:
    share = random.uniform(0.2, 0.9)
    return lambda request: verdict if random.random() < share else None


def _killed(processes: list[psutil.Process]) -> Iterator[float]:
    if _signal(processes, psutil.Process.kill):
        yield 0


def _frozen(processes: list[psutil.Process], seconds: float) -> Iterator[float]:
    if _signal(processes, psutil.Process.suspend):
        yield seconds
        _signal(processes, psutil.Process.resume)


def _ruled(gateways: list[list[Rule]], rule: Rule, seconds: float) -> Iterator[float]:
    for rules in gateways:
        rules.append(rule)
    yield seconds
    for rules in gateways:
        rules.remove(rule)


def _signal(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> int:
    """Returns how many were still there."""
    reached = 0
    for process in processes:
        with suppress(psutil.Error):
            send(process)
            reached += 1
    return reached
