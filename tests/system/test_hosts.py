"""A head, two workers, S3, MLflow on PostgreSQL and a laptop, which share a network and nothing else."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from orchestrator.privacy import NO_TELEMETRY
from tests.hosts import Network, can_make_hosts
from tests.samples import picture
from tests.waiting import free_port, wait_for

pytestmark = pytest.mark.slow

KEYS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "for-this-test", "AWS_DEFAULT_REGION": "us-east-1"}
PRIVATE = NO_TELEMETRY | {"AWS_EC2_METADATA_DISABLED": "true", "PIP_NO_INDEX": "1", "OMP_NUM_THREADS": "1"}
# On a host that has the file `slow`, an epoch takes minutes, and the file `training` shows that one has begun.
NETWORK = """
import time
from pathlib import Path

from torch import nn

class Body(nn.Flatten):
    def __init__(self, shape):
        super().__init__()

    def forward(self, images):
        if self.training and (Path.home() / "slow").exists():
            (Path.home() / "training").touch()
            time.sleep(0.5)
        return super().forward(images)
"""
MODEL = {"method": "classifier", "network": "mine:Body", "epochs": 2, "epoch_steps": 1000, "guard": False}
SWEEP = {
    "data": "mine.npz",
    "models": {"linear": MODEL | {"lr": {"min": 1e-4, "max": 1e-2, "log": True}}},
    "search": {"trials": 2, "objective": "val/loss", "halving": False},
}
MAKE_BUCKET = """
import boto3
from botocore.config import Config

s3 = boto3.client("s3", config=Config(retries={"max_attempts": 20}))
s3.create_bucket(Bucket="sweeps")
s3.put_object(Bucket="sweeps", Key="probe", Body=b"probe")
"""
READ_TRIALS = """
import json
from orchestrator.records.storage import Records
from orchestrator.store import open_store

trials = Records(open_store("s3://sweeps/team"), "study").read_trials().values()
print(json.dumps([[trial.host, trial.work] for trial in trials]))
"""
RANK_RUNS = """
import json
from mlflow import MlflowClient

client = MlflowClient()
runs = client.search_runs([client.get_experiment_by_name("study").experiment_id], order_by=["metrics.`best/val/loss`"])
steps = [[point.step for point in client.get_metric_history(run.info.run_id, "val/loss")] for run in runs]
print(json.dumps([[run.info.run_name, run.info.status, sorted(own)] for run, own in zip(runs, steps)]))
"""


@pytest.fixture
def network():
    lacking = [name for name in ("weed", "initdb") if not shutil.which(name)]
    if lacking or not find_spec("psycopg2"):
        pytest.skip("needs SeaweedFS, PostgreSQL and psycopg2, which `make test-slow` installs")
    if not can_make_hosts():
        pytest.skip("needs iproute2 and root, to make network namespaces")
    with Network() as made:
        yield made


def start_s3(host):
    port = free_port()
    ports = [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer", "admin")]
    command = f"weed mini -dir . -ip {host.address} -s3.port {port} -master.telemetry=false -webdav=false"
    host.start(*command.split(), *ports)
    return port


def start_mlflow(host):
    not_root = ["unshare", "--map-user=1", "--map-group=1"]  # PostgreSQL refuses to run as root
    host.run(*not_root, "initdb", "--no-sync", "--encoding=UTF8", "--username=mlflow", "--auth=trust", "database")
    host.run(*not_root, "pg_ctl", "start", "-D", "database", "-l", "postgres.log", "-o", "-F -k ''")
    host.environment |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    options = f"--host {host.address} --workers 1 --backend-store-uri postgresql+psycopg2://mlflow@localhost/postgres"
    host.start("mlflow", "server", *options.split())


def start_ray(host, options):
    sized = f"--node-ip-address {host.address} --object-store-memory {2**27} --disable-usage-stats"
    return host.start("ray", "start", "--block", *sized.split(), *options.split())


def test_a_sweep_is_submitted_to_hosts_that_come_and_go_and_its_winner_is_pulled(network):
    s3, mlflow = network.add("s3", KEYS), network.add("mlflow", PRIVATE)
    s3_port = start_s3(s3)
    start_mlflow(mlflow)
    cluster = {
        "AWS_ENDPOINT_URL": f"http://{s3.address}:{s3_port}",
        "MLFLOW_TRACKING_URI": f"http://{mlflow.address}:5000",
        "JEMSWEEP_STORE": "s3://sweeps/team",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "for-this-test",
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "120",
    }
    head, spot, steady, laptop = (
        network.add(n, KEYS | PRIVATE | cluster) for n in ("head", "spot", "steady", "laptop")
    )
    start_ray(head, f"--head --num-cpus 0 --dashboard-host {head.address}")

    def jemsweep(line):
        printed = laptop.run("python", "-P", "-m", "orchestrator", *line.split())
        return json.loads(printed) if "--json" in line else printed

    images = np.stack([picture(seed, 8) // (1 + seed % 2) for seed in range(300)])
    np.savez(laptop.disk / "mine.npz", images=images, labels=np.arange(300) % 2)
    (laptop.disk / "mine.py").write_text(NETWORK)
    (laptop.disk / "study.yaml").write_text(json.dumps(SWEEP))
    assert "mine.npz" not in head.run("find", head.home)
    wait_for(lambda: s3.listens(s3_port) and head.listens(8265))
    laptop.run("python", "-c", MAKE_BUCKET)
    jemsweep(f"submit study.yaml --address http://{head.address}:8265")

    nodes = {}
    for worker in (spot, steady):
        (worker.disk / "slow").touch()
        nodes[worker] = start_ray(worker, f"--address {head.address}:6379 --num-cpus 1")
    wait_for(lambda: all((worker.disk / "training").exists() for worker in nodes), 400)
    nodes[spot].terminate()
    nodes[spot].wait(180)
    lines = jemsweep("logs study")
    assert lines.count("was told of its end, and has stored its work") == 1, lines
    stored = json.loads(laptop.run("python", "-c", READ_TRIALS))
    assert sorted((host, 0 < work < 1000) for host, work in stored) == [("spot", True), ("steady", False)]

    (steady.disk / "slow").unlink()
    lines = jemsweep("logs study --follow")
    assert ("The sweep is finished." in lines, "crashed" in lines) == (True, False), lines
    sweep = jemsweep("status study --json")
    best = sweep["best"]["linear"]
    (other,) = {trial["id"] for trial in sweep["trials"]} - {best}
    runs = json.loads(laptop.run("python", "-c", RANK_RUNS))
    assert runs == [[name, "FINISHED", [1, 2]] for name in (best, other)], lines

    jemsweep("pull study --model linear --to best")
    recorded = next(trial["metrics"] for trial in sweep["trials"] if trial["id"] == best)
    evaluated = jemsweep("evaluate best --allow-code --json")["metrics"]
    for name in ("test/auroc", "test/loss", "test/ece"):
        assert evaluated[name] == pytest.approx(recorded[name], abs=1e-6)
