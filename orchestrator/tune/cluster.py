"""A private Ray on loopback, or the cluster at `RAY_ADDRESS`, and what each trial takes of it."""

import gc
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray import tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.driver.loop import Driver
from orchestrator.inputs.loading import Inputs
from orchestrator.privacy import at_home, cluster_address, scratch_home
from orchestrator.store.base import Store
from orchestrator.tracking.notify import webhook
from orchestrator.tune import internals, resources, versions
from orchestrator.tune.actor import PreemptibleWorker
from orchestrator.tune.adapters import DriverCallback, DriverScheduler, DriverSearcher
from orchestrator.tune.process import LocalSetup, called
from orchestrator.tune.resources import Needs
from orchestrator.tune.shipping import JOB_MARK, copy_own_code
from orchestrator.tune.slots import Slots
from orchestrator.tune.sockets import ray_folder
from search_spaces.schema import SweepConfig, SweepFile
from trainables.data.dataset import Shape
from trainables.data.decoding.resources import usable_cpus
from trainables.errors import InputError, JemsweepError, gist
from trainables.settings.own_code import OwnCode

T = TypeVar("T")

TUNE_SWITCHES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the driver stops gracefully by itself
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # Tune's own snapshots are never read
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # `Slots` sets the limit instead, and can change it
    "TUNE_FORCE_TRIAL_CLEANUP_S": "30",  # for which a hung worker may hold its slot after its job
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
NODE_PATIENCE = 120.0  # seconds for a node to answer, which may first have to install packages
YOUNG_OBJECTS = 50_000  # new ones between two garbage collections, while the driver runs


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Otherwise the rows that MLflow writes outlive a few collections, and bring on full ones of half a second."""
    before = gc.get_threshold()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@dataclass(frozen=True)
class Cluster:
    """The Ray that this process is connected to."""

    scratch: Path  # a temporary folder for what Tune writes
    local: LocalSetup | None  # None unless this is a private Ray

    def __str__(self) -> str:
        has = ray.cluster_resources()
        return f"{has.get('CPU', 0):g} CPUs and {has.get('GPU', 0):g} GPUs"

    def needs(self, sweep: SweepConfig, shapes: Mapping[str, Shape]) -> dict[str, Needs]:
        """What each model's trials take."""
        return resources.needs_of(sweep, shapes, ray.cluster_resources(), may_grow=not self.local)

    def fitting(self, needs: Needs) -> int:
        """How many such trials run at once."""
        return resources.fitting(needs, ray.cluster_resources())

    def call(self, function: Callable[[], T], needs: Needs) -> T:
        """Calls a function in a process of its own, with a trial's share of a machine."""
        task: Any = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"], max_calls=1, max_retries=0)(called)
        return _result(task.remote(function, self.local), None)

    def on_each_node(self, function: Callable[[], T]) -> dict[str, T | JemsweepError]:
        """A function's result or error on each live node, by the node's name."""
        task: Any = ray.remote(num_cpus=0, max_retries=0)(called)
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

    def check_store(self, store: Store, folder: str = "") -> None:
        """Refuses a store that some node cannot see. `folder` is where to try it."""
        if self.local:
            return
        with store.probe(folder) as key:
            for node, answer in self.on_each_node(partial(store.check_seen, key)).items():
                if isinstance(answer, InputError):  # a node that is merely going away refuses nothing
                    raise InputError(f"On the node {node}: {answer}")

    @_collecting_seldom()
    def run(self, driver: Driver, inputs: Inputs, needs: Mapping[str, Needs], code: OwnCode) -> None:
        """Runs the driver's jobs until it has no more. Every worker imports this `code`, however late it starts."""
        if not self.local:
            code = code.without(webhook(driver.sweep.file.notify))
        placement = resources.Placement(driver, needs)
        slots = Slots(lambda: max(self.fitting(placement.of_model(name)) for name in needs))
        os.environ.update(TUNE_SWITCHES)
        internals.keep_credentials_here()
        callback = DriverCallback(driver, None if self.local else self._waiting_for)
        tune.Tuner(
            tune.with_parameters(PreemptibleWorker, inputs=inputs, local=self.local, code=code),
            tune_config=tune.TuneConfig(
                search_alg=DriverSearcher(placement, lambda: driver.sweep.file.search.max_concurrent or slots()),
                scheduler=DriverScheduler(driver),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(self.scratch),
                callbacks=[callback],
                stop=callback,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()

    def _waiting_for(self, needs: Mapping[str, float]) -> str:
        where = "a node" if needs["workers"] == 1 else "nodes"
        return f"Waiting for {where} with {needs['CPU']:g} CPUs and {needs['GPU']:g} GPUs free. The cluster has {self}."


@contextmanager
def connect(file: SweepFile | None = None, verbose: bool = False) -> Iterator[Cluster]:
    """`file` names the folder of the user's own modules."""
    internals.hide_command_line()
    level = logging.INFO if verbose else logging.CRITICAL
    options: dict[str, Any] = {"log_to_driver": verbose, "logging_level": level}
    address = cluster_address()
    with ExitStack() as held:
        scratch = held.enter_context(scratch_home())
        held.enter_context(warnings.catch_warnings(action="default" if verbose else "ignore"))
        is_job = JOB_MARK in os.environ  # which has brought the code along
        if address and file and file.code and Path(file.code).is_dir() and not is_job:
            options["runtime_env"] = {"working_dir": str(copy_own_code(Path(file.code), scratch / "code", file.notify))}
        else:
            # A user's own `trainables.py` in that folder would hide jemsweep's package.
            options |= internals.without_current_folder()
        folder = None if address else held.enter_context(ray_folder())
        held.callback(ray.shutdown)
        if address:
            _join(address, options)
        else:
            with at_home(scratch):
                _start(options | internals.private_options(folder))
            if not verbose:
                internals.stop_onlookers()  # which would take their time from the trials
        logging.getLogger("ray.tune").setLevel(level)
        local = LocalSetup(str(Path.home()), tuple(map(os.path.abspath, sys.path)))
        yield Cluster(scratch, None if address else local)


def gpus_here() -> int:
    """How many Ray offers on the node of this task."""
    here = ray.get_runtime_context().get_node_id()
    return next(int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["NodeID"] == here)


def _start(options: Mapping[str, Any]) -> None:
    os.environ.setdefault("REPORTER_UPDATE_INTERVAL_MS", "3600000")  # it measures the machine for a dashboard
    internals.reread_switches()
    try:
        started: Any = ray.init("local", num_cpus=usable_cpus(), object_store_memory=2**29, **options)
    except Exception as error:  # Ray raises a bare one if its processes take over 30 seconds to come up
        raise JemsweepError(
            f"Ray did not start: {gist(error)}\n"
            "If the machine is very busy, try again. Otherwise add --verbose, which shows Ray's own messages."
        ) from None
    Path(started.address_info["session_dir"]).chmod(0o700)  # its logs may name patients' files


def _join(address: str, options: Mapping[str, Any]) -> None:
    if address.startswith("http"):
        raise InputError("RAY_ADDRESS names a cluster's dashboard. Use `jemsweep submit`, or set it to HEAD:6379.")
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise _not_joined(error) from None


def _not_joined(error: Exception) -> JemsweepError:
    """Ray joins only a cluster of its own version and Python, and says the cluster's only in its error."""
    mismatch = re.search(r"Version mismatch.*?Ray: (\S+)\s+Python: (\d+\.\d+)", str(error), re.DOTALL)
    if not mismatch:
        return JemsweepError(f"Cannot join the Ray cluster at RAY_ADDRESS: {gist(error)}")
    its_ray, its_python = mismatch.groups()
    versions.check_ray(its_ray)
    python = "{}.{}".format(*sys.version_info)
    own_ray = version("ray")
    install = f"Install jemsweep under Python {its_python}, and then run" if python != its_python else "Run"
    return InputError(
        f"The cluster at RAY_ADDRESS runs Ray {its_ray} on Python {its_python}, and this machine Ray {own_ray} "
        f"on Python {python}. {install} `pip install ray=={its_ray}`. Or use `jemsweep submit`, which needs no match."
    )


def _result(answer: Any, seconds: float | None) -> Any:
    try:
        return ray.get(answer, timeout=seconds)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)  # without the traceback in which Ray wraps it
        raise cause if isinstance(cause, JemsweepError) else JemsweepError(f"A worker failed: {gist(cause)}") from None
