"""Real Tune, in a process of its own, since a process keeps the token of the first Ray that it meets."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# Three jobs of one CPU, of which the second is given a worker that dies, and then one that needs both CPUs.
PROGRAM = """
import os

from orchestrator.privacy import at_home, scratch_home, stay_private
from orchestrator.store import open_store

stay_private(open_store("."))

import ray
from ray import tune

from orchestrator.tune.adapters import DriverScheduler


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config):
        return tune.PlacementGroupFactory([{"CPU": 2 if config.get("job") == 3 else 1}])

    def reset_config(self, config):
        os._exit(1)

    def step(self):
        return {"done": True}


with scratch_home() as home, at_home(home):
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=2**27)
    results = tune.Tuner(
        Worker,
        param_space={"job": tune.grid_search(range(4))},
        tune_config=tune.TuneConfig(scheduler=DriverScheduler(None), max_concurrent_trials=1, reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(home), verbose=0, checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False)
        ),
    ).fit()
    # The failed job's result may hold the config of the job that had its worker before.
    print("done:", sorted(result.config["job"] for result in results if not result.error))
"""


def test_a_worker_that_dies_between_jobs_does_not_keep_a_larger_job_waiting(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert "done: [0, 2, 3]" in done.stdout, done.stderr
