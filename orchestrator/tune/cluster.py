"""A private Ray on loopback, or the cluster at `RAY_ADDRESS`, and what each trial takes of it."""

import logging
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray import tune
from ray.job_config import JobConfig
from ray.tune.execution.class_cache import ENV_VARS_TO_PROPAGATE
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.driver.loop import Driver
from orchestrator.inputs.loading import Inputs
from orchestrator.privacy import at_home, cluster_address, scratch_home
from orchestrator.store.base import Store
from orchestrator.tune.actor import LocalSetup, Worker
from orchestrator.tune.adapters import DriverCallback, DriverScheduler, DriverSearcher, WhenStopped
from orchestrator.tune.shipping import JOB_MARK, copy_own_code
from orchestrator.tune.sockets import ray_folder
from search_spaces.schema import Sweep
from trainables.data.dataset import Shape
from trainables.errors import InputError, JemsweepError, gist
from trainables.settings.cost import is_small

T = TypeVar("T")
Needs = dict[str, float]  # CPU and GPU, of one trial

TUNE_SWITCHES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the driver stops gracefully by itself
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # Tune's own snapshots are never read
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
NODE_PATIENCE = 120.0  # seconds for a node to answer, which may first have to install packages


@dataclass(frozen=True)
class Cluster:
    """The Ray that this process is connected to."""

    scratch: Path  # a temporary folder for what Tune writes
    local: LocalSetup | None  # None unless this is a private Ray

    def __str__(self) -> str:
        has = ray.cluster_resources()
        return f"{has.get('CPU', 0):g} CPUs and {has.get('GPU', 0):g} GPUs"

    def needs(self, sweep: Sweep, shapes: Mapping[str, Shape]) -> dict[str, Needs]:
        """What each model's trials take. The default is a CPU and, if there are any, a GPU, or a quarter if small."""
        has, needs = ray.cluster_resources(), {}
        for name, model in sweep.models.items():
            small = all(is_small(settings, shapes[name]) for settings in model.space.extremes())
            gpus = model.resources.gpus
            if gpus is None and has.get("GPU"):
                gpus = 0.25 if small else 1
            needs[name] = {"CPU": model.resources.cpus or 1, "GPU": gpus or 0}
            for kind, amount in needs[name].items():
                if self.local and amount > has.get(kind, 0):  # a cluster may yet grow
                    raise InputError(
                        f"resources.{kind.lower()}s asks for {amount:g} {kind}s for each trial of {name}, but this "
                        f"machine has {has.get(kind, 0):g}. Lower it or leave it out, or set RAY_ADDRESS to a cluster."
                    )
        return needs

    def fitting(self, needs: Needs) -> int:
        """How many such trials run at once."""
        has = ray.cluster_resources()
        return math.floor(min(has.get(kind, 0) / amount for kind, amount in needs.items() if amount))

    def call(self, function: Callable[[], T], needs: Needs) -> T:
        """Calls a function in a process of its own, with a trial's share of a machine."""
        task: Any = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"], max_calls=1, max_retries=0)(_called)
        return _result(task.remote(function, self.local), None)

    def on_each_node(self, function: Callable[[], T]) -> dict[str, T | JemsweepError]:
        """A function's result or error on each live node, by the node's name."""
        task: Any = ray.remote(num_cpus=0, max_retries=0)(_called)
        asked = {
            f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})": task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(function, self.local)
            for node in ray.nodes()
            if node["Alive"]
        }
        answers: dict[str, T | JemsweepError] = {}
        for name, answer in asked.items():
            try:
                answers[name] = _result(answer, NODE_PATIENCE)
            except JemsweepError as error:
                answers[name] = error
        return answers

    def check_store(self, store: Store) -> None:
        """Refuses a store that some node cannot see."""
        if self.local:
            return
        with store.probe() as key:
            for node, answer in self.on_each_node(partial(store.check_seen, key)).items():
                if isinstance(answer, InputError):  # a node that is merely going away refuses nothing
                    raise InputError(f"On the node {node}: {answer}")

    def run(self, driver: Driver, inputs: Inputs, needs: Mapping[str, Needs]) -> None:
        """Runs the driver's jobs until it has no more."""

        def slots() -> int:
            """One more than fits is kept waiting: it takes over a finished one's worker, or makes a cluster grow."""
            return driver.sweep.file.search.max_concurrent or max(map(self.fitting, needs.values())) + 1

        at_first = slots()
        os.environ.update(TUNE_SWITCHES, TUNE_MAX_PENDING_TRIALS_PG=str(at_first))
        # Tune would copy this machine's credentials into the description of every worker.
        ENV_VARS_TO_PROPAGATE.difference_update([name for name in os.environ if name.startswith("AWS_")])
        callback = DriverCallback(driver, None if self.local else self._waiting_for)
        tune.Tuner(
            tune.with_parameters(Worker, inputs=inputs, local=self.local),
            tune_config=tune.TuneConfig(
                search_alg=DriverSearcher(driver, needs, (lambda: at_first) if self.local else slots),
                scheduler=DriverScheduler(driver),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(self.scratch),
                callbacks=[callback],
                stop=WhenStopped(callback),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()

    def _waiting_for(self, needs: Mapping[str, float]) -> str:
        return f"Waiting for a node with {needs['CPU']:g} CPUs and {needs['GPU']:g} GPUs free. The cluster has {self}."


@contextmanager
def connect(code: str | None = None, verbose: bool = False) -> Iterator[Cluster]:
    """`code` is the folder of the user's own modules."""
    level = logging.INFO if verbose else logging.CRITICAL
    options: dict[str, Any] = {"log_to_driver": verbose, "logging_level": level}
    address = cluster_address()
    with ExitStack() as held:
        scratch = held.enter_context(scratch_home())
        held.enter_context(warnings.catch_warnings(action="default" if verbose else "ignore"))
        if address and code and Path(code).is_dir() and JOB_MARK not in os.environ:  # a job has brought it along
            options["runtime_env"] = {"working_dir": str(copy_own_code(Path(code), scratch / "code"))}
        else:
            # Ray puts the current folder first on the workers' path, unless the job has a `working_dir` or is a
            # client's. A user's own `trainables.py` in that folder would then hide jemsweep's package.
            options["job_config"] = JobConfig(_client_job=True)
        folder = None if address else held.enter_context(ray_folder())
        held.callback(ray.shutdown)
        if address:
            _join(address, options)
        else:
            with at_home(scratch):
                ray.init("local", include_dashboard=False, object_store_memory=2**29, _temp_dir=folder, **options)
        logging.getLogger("ray.tune").setLevel(level)
        local = LocalSetup(str(Path.home()), tuple(map(os.path.abspath, sys.path)))
        yield Cluster(scratch, None if address else local)


def gpus_here() -> int:
    """How many Ray offers on the node of this task."""
    here = ray.get_runtime_context().get_node_id()
    return next(int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["NodeID"] == here)


def _join(address: str, options: Mapping[str, Any]) -> None:
    if address.startswith("http"):
        raise InputError("RAY_ADDRESS names a cluster's dashboard. Use `jemsweep submit`, or set it to HEAD:6379.")
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise JemsweepError(f"Cannot join the Ray cluster at RAY_ADDRESS: {gist(error)}") from None


def _called(function: Callable[[], T], local: LocalSetup | None) -> T | JemsweepError:
    if local:
        local.apply()
    try:
        return function()
    except JemsweepError as error:  # Ray would wrap it in a traceback
        return error


def _result(answer: Any, seconds: float | None) -> Any:
    try:
        result = ray.get(answer, timeout=seconds)
    except ray.exceptions.RayError as error:
        raise JemsweepError(f"A worker failed: {gist(getattr(error, 'cause', error))}") from None
    if isinstance(result, JemsweepError):
        raise result
    return result
