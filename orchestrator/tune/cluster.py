"""A private Ray on loopback, or the cluster at `RAY_ADDRESS`, and what each trial takes of it."""

import logging
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from orchestrator.driver import Driver
from orchestrator.jobs import ModelData
from orchestrator.privacy import at_home, cluster_address, scratch_home
from orchestrator.tune.adapters import Proposer, Recorder, Referee, WhenStopped
from orchestrator.tune.worker import Worker
from search_spaces.schema import Model, Sweep
from trainables.data.dataset import Shape
from trainables.errors import InputError, JemsweepError, gist

TUNE_SWITCHES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the driver stops gracefully by itself
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # Tune's own snapshots are never read
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


@dataclass(frozen=True)
class Cluster:
    needs: dict[str, dict[str, float]]  # of a trial of each model
    scratch: Path
    max_concurrent: int | None

    def __str__(self) -> str:
        has = ray.cluster_resources()
        return f"{has.get('CPU', 0):g} CPUs and {has.get('GPU', 0):g} GPUs"

    def slots(self) -> int:
        """One more job than fits is kept waiting: it takes over a finished one's worker, or makes a cluster grow."""
        has = ray.cluster_resources()
        fit = max(
            min(has.get(kind, 0) / amount for kind, amount in need.items() if amount) for need in self.needs.values()
        )
        return self.max_concurrent or math.floor(fit) + 1

    def run(self, driver: Driver, data: Mapping[str, ModelData]) -> None:
        slots = self.slots()
        os.environ.update(TUNE_SWITCHES, TUNE_MAX_PENDING_TRIALS_PG=str(slots))
        home = None if cluster_address() else str(Path.home())
        recorder = Recorder(driver)
        tune.Tuner(
            tune.with_parameters(Worker, data=data, home=home),
            tune_config=tune.TuneConfig(
                search_alg=Proposer(driver, self.needs, self.slots if cluster_address() else lambda: slots),
                scheduler=Referee(driver),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(self.scratch),
                callbacks=[recorder],
                stop=WhenStopped(recorder),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


@contextmanager
def connect(sweep: Sweep, shapes: Mapping[str, Shape], verbose: bool) -> Iterator[Cluster]:
    level = logging.INFO if verbose else logging.CRITICAL
    noise: dict[str, Any] = {"log_to_driver": verbose, "logging_level": level}
    with scratch_home() as scratch, warnings.catch_warnings(action="default" if verbose else "ignore"):
        try:
            if address := cluster_address():
                _join(address, noise)
            else:
                with at_home(scratch):
                    ray.init("local", include_dashboard=False, object_store_memory=2**29, **noise)
            logging.getLogger("ray.tune").setLevel(level)
            needs = {name: _needs(name, model, shapes[name]) for name, model in sweep.models.items()}
            yield Cluster(needs, scratch, sweep.file.search.max_concurrent)
        finally:
            ray.shutdown()


def _join(address: str, noise: Mapping[str, Any]) -> None:
    try:
        ray.init(address, **noise)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise JemsweepError(f"Cannot join the Ray cluster at RAY_ADDRESS: {gist(error)}") from None


def _needs(name: str, model: Model, shape: Shape) -> dict[str, float]:
    """Left out, a trial takes one CPU and, if there are GPUs, a card; or a quarter of one for small images."""
    has, asked = ray.cluster_resources(), model.resources
    usual_gpus = (0.25 if shape[1] <= 32 else 1) if has.get("GPU") else 0
    needs = {"CPU": asked.cpus or 1, "GPU": usual_gpus if asked.gpus is None else asked.gpus}
    for kind, amount in needs.items():
        if not cluster_address() and amount > has.get(kind, 0):  # a cluster may yet grow
            raise InputError(
                f"resources.{kind.lower()}s asks for {amount:g} {kind}s for each trial of {name}, but this machine has "
                f"{has.get(kind, 0):g}. Lower it or leave it out, or set RAY_ADDRESS to a cluster."
            )
    return needs
