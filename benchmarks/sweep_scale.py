"""Does the driver keep up with a large cluster, and with a long search? Trials are simulated, and only wait.

    python benchmarks/sweep_scale.py slots     # how busy 64 slots on four Ray nodes are kept
    python benchmarks/sweep_scale.py driver    # the driver's processor time for a trial, after 100 to 10,000 others

`slots` runs all of a sweep but the training: Ray, Tune, TPE, a folder store and MLflow. It is timed from the moment
that every slot has begun a trial until the first has nothing left to do. It needs about 10 GB of memory.
`driver` leaves out Ray and MLflow, and makes the earlier trials up instead of running them.
"""

import argparse
import json
import os
import time
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.records.checkpoints import CheckpointManifest
from orchestrator.records.lease import STOP, Lease, order
from orchestrator.records.storage import Records
from orchestrator.records.trial import Trial, WeightsFile
from orchestrator.store import open_store
from orchestrator.worker.protocol import JobUpdate, TrialJob
from search_spaces.schema import SweepConfig
from trainables.training.progress import Epoch, Progress

NODES = 4
EPOCHS = 5
TIMED = 200  # trials, at each length of the search


class Silent:
    """A listener that shows nothing."""

    def say(self, *_: object) -> None:
        pass

    step = show = say


def sweep_of(trials: int) -> SweepConfig:
    ranges = {"lr": {"min": 1e-4, "max": 1e-2, "log": True}, "weight_decay": {"min": 0.0, "max": 0.1}}
    model = {"method": "classifier", "epochs": EPOCHS, **ranges}
    search = {"trials": trials, "halving": False}
    return SweepConfig.parse(
        {"name": "scale", "data": {"path": "builtin:digits"}, "models": {"m": model}, "search": search}
    )


def checkpoints(number: int, seconds: float = 0) -> Generator[CheckpointManifest]:
    """Those of a trial that waits for so long in all."""
    random, epochs = Random(number), []
    for step in range(1, EPOCHS + 1):
        time.sleep(seconds / EPOCHS)
        score = random.random()
        epochs.append(Epoch(step, step, step, time.time(), {"val/auroc": score}, score))
        outcome = "finished" if step == EPOCHS else None
        waited = step * seconds / EPOCHS
        progress = Progress(step=step, work=step, epochs=list(epochs), outcome=outcome, seconds=waited)
        kept = {epoch.checkpoint: WeightsFile(f"1-1-{epoch.checkpoint}", "") for epoch in epochs}
        yield CheckpointManifest(hashes={}, progress=progress, kept=kept)


def updates(job: TrialJob, seconds: float = 0) -> Generator[JobUpdate]:
    yield JobUpdate(done=False, host="simulated", device="cpu")
    for checkpoint in checkpoints(job.task.number, seconds):
        yield JobUpdate(done=bool(checkpoint.progress.outcome), checkpoint=checkpoint)


def slots(count: int, seconds: float, rounds: int, folder: Path) -> dict[str, Any]:
    from orchestrator.privacy import at_home, scratch_home, stay_private

    os.environ.pop("RAY_ADDRESS", None)
    records = Records(open_store(str(folder)), "scale")
    stay_private(records.store)

    from ray.cluster_utils import Cluster

    from orchestrator.sweep.run import Start, run_sweep
    from orchestrator.sweep.starting import starting
    from orchestrator.tune import cluster

    def length(number: int) -> float:
        """Trials differ, as real ones do."""
        return seconds * Random(number).uniform(0.5, 1.5)

    class Simulated(cluster.PreemptibleWorker):
        def _begin(self) -> Generator[JobUpdate]:
            job = self.config["job"]
            if job.task.kind == "train":
                return updates(job, length(job.task.number))
            order(job.records, job.lease, STOP)  # there are no weights to test
            time.sleep(3)
            return (update for update in [JobUpdate(done=True)])

    cluster.PreemptibleWorker = Simulated
    with ExitStack() as held:
        held.enter_context(at_home(held.enter_context(scratch_home())))
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        held.callback(nodes.shutdown)
        for _ in range(NODES):
            nodes.add_node(num_cpus=count // NODES)
        os.environ["RAY_ADDRESS"] = nodes.address
        run_sweep(sweep_of(rounds * count), held.enter_context(starting(records)), Silent(), Start())

    trials = records.read_trials().values()
    spans = [(trial.epochs[-1].time - length(trial.number), trial.epochs[-1].time) for trial in trials]
    # Ray starts the workers one after another, so the first may have done several trials before the last begins.
    full = [begin for begin, _ in spans if sum(start <= begin < end for start, end in spans) >= count]
    opens, closes = min(full), max(begin for begin, _ in spans)
    busy = sum(max(0, min(end, closes) - max(begin, opens)) for begin, end in spans)
    return {"slots": count, "timed_seconds": closes - opens, "busy": busy / count / (closes - opens)}


def driver(earlier: int, folder: Path) -> float:
    """Milliseconds of processor time for each trial, in all the driver's threads."""
    from orchestrator.driver.log import SweepLog
    from orchestrator.driver.loop import Driver
    from orchestrator.driver.state import DriverState
    from orchestrator.inputs.loading import load_inputs
    from orchestrator.sweep.create import record_for
    from orchestrator.tracking.tracker import Tracker

    sweep, records, random = sweep_of(earlier + TIMED), Records(open_store(str(folder)), "scale"), Random(0)
    record, trials = record_for(records, sweep, load_inputs(sweep)), {}
    for number in range(earlier):
        params = {"lr": 10 ** random.uniform(-4, -2), "weight_decay": random.uniform(0, 0.1)}
        *_, last = checkpoints(number)
        trial = last.recorded_in(Trial(model="m", number=number, params=params))
        trials[trial.id] = trial
    with Lease(records) as lease:
        tracker = Tracker(None, records, record, print, lease)
        own = Driver(DriverState(records, record, trials, lease, tracker, SweepLog(Silent())))
        own.tick()
        began = time.process_time()
        for _ in range(TIMED):
            job = own.next_job()
            own.started(job)
            for update in updates(job):
                own.on_update(job, update)
                own.tick()
        own.state.stored()
        own.state.close()
        return 1000 * (time.process_time() - began) / TIMED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["slots", "driver"])
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=30, help="of a simulated trial, on average")
    parser.add_argument("--rounds", type=int, default=6, help="trials for each slot")
    parser.add_argument("--earlier", type=int, nargs="+", default=[100, 1000, 10_000])
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if arguments.stage == "slots":
            found = slots(arguments.slots, arguments.seconds, arguments.rounds, Path(scratch))
        else:
            found = {f"ms after {count}": driver(count, Path(scratch, str(count))) for count in arguments.earlier}
    print(json.dumps(found, indent=2))
