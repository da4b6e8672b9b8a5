"""One trial on several workers, under real Ray: on CPUs, and on GPUs that are only declared."""

import json
import os
import signal

import psutil
import pytest

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.system.conftest import title
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

ONE_JEM = "run tiny.yaml models.cnn=null search.trials=1 models.jem.epoch_steps=10 --json"
# It diverges within its first epochs, on every seed tried.
DIVERGING = (
    "models.jem.lr=0.01 models.jem.batch_size=16 models.jem.sgld.steps=1 models.jem.sgld.step_size=4 "
    "models.jem.sgld.noise=0.01 models.jem.epochs=40"
)
SPY = """
import json, os
from pathlib import Path

import ray
from torch import nn

def body(shape):
    if ray.is_initialized():  # The network is also built once before the sweep connects.
        seen = {"node": ray.get_runtime_context().get_node_id(), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
        Path(FOLDER, f"{os.getpid()}.seen").write_text(json.dumps(seen))
    return nn.Sequential(nn.Conv2d(shape[0], 8, 3), nn.ReLU())
"""
# A worker refuses a GPU that is only declared. With this as its sitecustomize, it trains on the CPU all the same.
PRETEND = """
from orchestrator.worker import device

def claim_device(cpus, gpus, claim=device.claim_device):
    import torch

    return torch.device("cpu") if gpus else claim(cpus, gpus)

device.claim_device = claim_device
"""


def ranks(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [one for one in children if title(one).startswith("ray::Rank")]


def test_two_workers_survive_a_rollback_a_killed_rank_and_a_hung_one(shell):
    driver = shell.start(f"{ONE_JEM} {DIVERGING} resources.workers=2 timeouts.worker=45")
    shell.wait_for_line(driver, "runaway")
    records = Records(open_store(str(shell.folder / "sweeps")), "tiny")

    def recorded():
        return records.read_trials()["jem-000"]

    for rank, fault, said in ((1, signal.SIGKILL, "of its 2 died"), (0, signal.SIGSTOP, "silent for longer")):
        disturbed = ranks(driver)
        assert len(disturbed) == 2
        disturbed[rank].send_signal(fault)
        shell.wait_for_line(driver, said)
        wait_for(lambda disturbed=disturbed: not any(map(title, disturbed)))
        work = recorded().work
        wait_for(lambda work=work: recorded().work > work)
    (trial,) = shell.finish(driver)["trials"]
    assert (trial["state"], trial["epoch"], trial["restarts"] > 0) == ("finished", 40, True)
    assert (recorded().crashed, recorded().usage.workers) == (2, 2)


@pytest.fixture
def two_nodes(monkeypatch, tmp_path_factory):
    from ray.cluster_utils import Cluster

    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    (home / "sitecustomize.py").write_text(PRETEND)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
    node = {"num_cpus": 3, "num_gpus": 2, "object_store_memory": 2**27}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        yield
    finally:
        cluster.shutdown()


def test_a_winner_goes_from_no_gpu_to_three_on_two_nodes(shell, two_nodes):
    def seen():
        files = list(shell.folder.glob("*.seen"))
        found = [json.loads(file.read_text()) for file in files]
        for file in files:
            file.unlink()
        return found

    (shell.folder / "spy.py").write_text(SPY.replace("FOLDER", repr(str(shell.folder))))
    own = "models.jem.network=spy:body models.jem.batch_size=12 models.jem.sgld.chains=6"
    shell(f"{ONE_JEM} {own} resources.gpus=0")
    assert {one["gpus"] for one in seen() if one["gpus"] is not None} == {""}

    (trial,) = shell("train tiny --as long epochs=4 resources.gpus=3 --json")["trials"]
    assert (trial["state"], trial["epoch"]) == ("finished", 4)
    places = {(one["node"], one["gpus"]) for one in seen() if one["gpus"]}
    assert {gpus for _, gpus in places} == {"0", "1"}
    assert (len({node for node, _ in places}), len(places) >= 3) == (2, True)
    usage = Records(open_store(str(shell.folder / "sweeps")), "long").read_trials()["jem-000"].usage
    assert (usage.workers, usage.share, usage.gpu_seconds > 0) == (3, 1, True)
