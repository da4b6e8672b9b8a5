"""How many small trials does one card finish in an hour, with one, two, four and eight on it at once?

    python benchmarks/shared_card.py [--json]

A trial is the default JEM at 28 px, from building its network to its last validation and checkpoint. Each runs in a
process of its own, as in a sweep. Every process first runs one epoch that is not timed, since a sweep reuses its
workers. Give the machine a core for each process, or the figures show the want of cores.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier
from typing import Any

import torch

from benchmarks.jem_step import long_run
from trainables.settings import Jem
from trainables.training.fast_path import FastPath
from trainables.training.trainer import Trainer, default_device

AT_ONCE = (1, 2, 4, 8)
TARGET = 1.0  # times the trials that a lone process finishes: a sweep shares cards unasked, so that must cost nothing
TRIAL = Jem(epochs=5, epoch_steps=400).changed({"guard.enabled": False})  # a rescue would change the work
TRIALS = 2  # that each process runs


def worker(settings: Jem, device: torch.device, all_ready: Barrier) -> tuple[float, FastPath]:
    """The seconds that its trials took."""
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    _, data = long_run("convnet28")
    try:
        next(Trainer(settings, data, device=device).run())
    finally:
        all_ready.wait()
    started = time.perf_counter()
    for seed in range(TRIALS):
        trainer = Trainer(settings, data, device=device, seed=seed)
        list(trainer.run())
    return time.perf_counter() - started, trainer.fast_path


def throughput(device: torch.device, at_once: int, settings: Jem = TRIAL) -> dict[str, Any]:
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(at_once, spawn) as pool:
        all_ready = manager.Barrier(at_once)
        running = [pool.submit(worker, settings, device, all_ready) for _ in range(at_once)]
        seconds, paths = zip(*(one.result() for one in running), strict=True)
    return {"trials_an_hour": 3600 * at_once * TRIALS / max(seconds)} | vars(FastPath.of_team(paths))


def compared(shared: dict[str, Any], alone: dict[str, Any]) -> dict[str, Any]:
    return shared | {"ratio": shared["trials_an_hour"] / alone["trials_an_hour"]}


def measure(device: torch.device, at_once: Sequence[int] = AT_ONCE, settings: Jem = TRIAL) -> dict[int, dict[str, Any]]:
    found = {count: throughput(device, count, settings) for count in at_once}
    return {count: compared(one, found[1]) for count, one in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    results = measure(default_device())
    line = "{} at once: {trials_an_hour:.0f} trials an hour, {ratio:.2f}×"
    lines = [line.format(count, **found) for count, found in results.items()]
    print(json.dumps(results, indent=2) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
