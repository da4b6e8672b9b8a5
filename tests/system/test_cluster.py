"""A laptop, and a cluster of plain processes set up as the compose stack is.

The head has no CPUs. The workers have folders of their own, and some a declared GPU, which PyTorch cannot use.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from orchestrator.store import open_store
from orchestrator.tune import jobs_api, versions
from tests.manual import save_examples
from tests.samples import LONG, picture, save_pictures
from tests.servers import Mlflow
from tests.waiting import free_port, wait_for
from trainables.errors import JemsweepError

pytestmark = pytest.mark.slow

TOKEN = "for-this-test"
OWN = """
from torch import nn

def body(shape):
    return nn.Sequential(nn.Conv2d(shape[0], 8, 3), nn.ReLU())
"""


class Nodes:
    def __init__(self, folder, environment):
        from ray.cluster_utils import Cluster

        self.folder, self.environment, self.port = folder, environment, free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        with self.machine("head"):
            head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": self.port}
            self.cluster = Cluster(initialize_head=True, head_node_args=head)

    @contextmanager
    def machine(self, name):
        (home := self.folder / name).mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"HOME": str(home), "JEMSWEEP_CACHE": str(home / "cache"), "PATH": path, "PIP_NO_INDEX": "1"}
        own["CUDA_VISIBLE_DEVICES"] = "98,99"  # no machine has those
        with patch.dict(os.environ, self.environment | own):
            yield

    def add(self, name, gpus=0):
        with self.machine(name):
            return self.cluster.add_node(num_cpus=2, num_gpus=gpus, object_store_memory=2**27)


@pytest.fixture
def nodes(s3_server, s3_uri, tmp_path_factory, monkeypatch):
    for name, value in {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN, "JEMSWEEP_STORE": s3_uri}.items():
        monkeypatch.setenv(name, value)
    with Mlflow(tmp_path_factory.mktemp("mlflow")) as mlflow:
        made = Nodes(tmp_path_factory.mktemp("nodes"), s3_server.environment)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
        try:
            yield made
        finally:
            made.cluster.shutdown()


def test_a_sweep_is_submitted_loses_a_node_and_is_picked_up_from_another_machine(shell, nodes, s3_uri, monkeypatch):
    images = np.stack([picture(seed, 8) // (1 + seed % 2) for seed in range(300)])
    np.savez(shell.folder / "mine.npz", images=images, labels=np.arange(300) % 2)
    np.save(shell.folder / "dark.npy", images[:20] // 8)
    open_store(s3_uri).upload("dark.npy", shell.folder / "dark.npy")
    (shell.folder / "mine.py").write_text(OWN)
    there = f"--address {nodes.address}"
    inputs = f"data=mine.npz ood.nines={s3_uri}/dark.npy models.jem.network=mine:body resources.cpus=2"
    submit = f"{LONG.replace('run', 'submit')} {inputs} {there}"

    with monkeypatch.context() as wrong:
        wrong.setenv("RAY_AUTH_TOKEN", "wrong")
        shell(submit, status=2)
        assert "refused the token" in shell.err
    job = shell(submit)["job"]
    assert "lacks" not in shell.err
    assert shell("status tiny --json")["state"] == "running"
    (shell.folder / "mine.npz").unlink()
    wait_for(lambda: "Waiting for a node with 2 CPUs and 0 GPUs" in shell("logs tiny"))

    doomed = nodes.add("doomed")
    wait_for(lambda: ": epoch 2" in shell("logs tiny"))
    nodes.cluster.remove_node(doomed, allow_graceful=False)
    nodes.add("steady")
    wait_for(lambda: "crashed, and starts again" in shell("logs tiny"))
    assert shell("stop tiny --json")["state"] == "stopped"

    monkeypatch.setenv("JEMSWEEP_CACHE", str(shell.folder / "another-laptop"))
    assert shell("resume tiny --json")["address"] == nodes.address
    assert shell("logs tiny --follow").endswith("The sweep is finished.\n")
    sweep = shell("status tiny --json")
    assert [(trial["state"], trial["epoch"]) for trial in sweep["trials"]] == [("finished", 60)] * 2
    shell.assert_mlflow_mirrors(sweep)
    assert all(len(list((nodes.folder / name).glob("cache/fetched/*.pixels"))) == 2 for name in ("doomed", "steady"))

    shell("pull tiny --model jem --to best")
    shell("evaluate best", status=2)
    assert "mine:body" in shell.err
    recorded = next(trial["metrics"] for trial in sweep["trials"] if trial["id"] == sweep["best"]["jem"])
    expected = {name: value for name, value in recorded.items() if name.startswith("test/")}
    assert shell("evaluate best --allow-code --json")["metrics"] == pytest.approx(expected, abs=1e-6)

    from ray.job_submission import JobSubmissionClient

    described = str(JobSubmissionClient(nodes.address).get_job_info(job))
    store = open_store(s3_uri)
    stored = b"".join(store.read(key) for key in store.keys("tiny") if key.endswith((".json", ".log"))).decode()
    assert not any(secret in described + stored for secret in (TOKEN, os.environ["AWS_SECRET_ACCESS_KEY"]))
    logs = Path(nodes.cluster.head_node.get_logs_dir_path()).glob("runtime_env_agent*.log")
    of_workers = "".join(log.read_text() for log in logs)
    assert ("RAY_CHDIR_TO_TRIAL_DIR" in of_workers, "AWS_" in of_workers) == (True, False)


def test_a_stored_sweep_is_extended_by_its_name_once_its_files_are_gone(shell, nodes):
    nodes.add("only")
    images = np.stack([picture(seed, 8) // (1 + seed % 2) for seed in range(300)])
    np.savez(shell.folder / "mine.npz", images=images, labels=np.arange(300) % 2)
    there = f"--address {nodes.address}"
    (shell.folder / "mine.py").write_text(OWN)
    one_model = "ood=null models.jem=null models.cnn.network=mine:body"
    shell(f"submit tiny.yaml data=mine.npz {one_model} search.trials=1 {there}")
    assert shell("logs tiny --follow").endswith("The sweep is finished.\n")

    for name in ("mine.npz", "tiny.yaml"):
        (shell.folder / name).unlink()
    (shell.folder / "mine.py").write_text(OWN.replace("ReLU", "GELU"))
    shell(f"submit tiny search.trials=2 --accept-code {there}")
    assert shell("logs tiny --follow").endswith("The sweep is finished.\n")
    sweep = shell("status tiny --json")
    assert [trial["state"] for trial in sweep["trials"]] == ["finished"] * 2
    assert list(sweep["changes"][0]["keys"]) == ["search.trials", "code.mine"]
    shell.assert_mlflow_mirrors(sweep)


def test_a_users_loop_is_estimated_and_trained_there_and_predicts_here(shell, nodes):
    nodes.add("only")
    save_examples(shell.folder)
    sweep = f"loops.yaml name=tiny models.paper=null models.lit=null --address {nodes.address}"
    assert shell(f"estimate {sweep} --json")["models"]["plain"]["fits"]
    shell(f"submit {sweep}")
    assert shell("logs tiny --follow").endswith("The sweep is finished.\n")
    shell.assert_mlflow_mirrors(shell("status tiny --json"))

    save_pictures(shell.folder / "new", ["a.png"])
    shell("pull tiny --model plain --to best")
    shell("predict best new --allow-code --out predictions.csv")
    assert "new/a.png" in (shell.folder / "predictions.csv").read_text()


def test_doctor_and_estimate_see_what_the_workers_see(shell, nodes, monkeypatch):
    nodes.add("good", gpus=1)
    found = shell(f"estimate tiny.yaml models.cnn=null resources.gpus=0 --address {nodes.address} --json")["models"][
        "jem"
    ]
    assert (found["at_once"], found["fits"]) == (2, True)

    nodes.environment = nodes.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    nodes.add("locked-out", gpus=1)
    checks = shell(f"doctor --address {nodes.address} --json", status=1)["checks"]
    assert sorted(check["check"] for check in checks if not check["ok"]) == ["GPUs", "GPUs", "store"]
    assert any("Check the AWS credentials" in check["detail"] for check in checks)
    shell(f"submit tiny.yaml --address {nodes.address}", status=2)
    assert "Every node needs AWS_ENDPOINT_URL and credentials" in shell.err

    shell(f"submit tiny.yaml --address http://127.0.0.1:{free_port()}", status=2)
    assert "No Ray dashboard answers" in shell.err


def test_gpus_that_pytorch_cannot_use_stop_a_sweep_and_its_estimate(shell, nodes, monkeypatch):
    nodes.add("only", gpus=2)
    monkeypatch.setenv("RAY_ADDRESS", nodes.cluster.address)
    for line in ("estimate tiny.yaml", "run tiny.yaml resources.gpus=2"):
        shell(f"{line} models.jem=null", status=1)
        assert "To train on CPUs, set resources.gpus=0." in shell.err
    sweep = shell("status tiny --json")
    assert (sweep["state"], {(one["epoch"], one["crashes"]) for one in sweep["trials"]}) == ("failed", {(0, 0)})


@pytest.mark.parametrize("own", ["", "models.cnn.network=mine:body"], ids=["no code", "shipped code"])
def test_the_users_own_trainables_hides_nothing_from_a_clusters_workers(shell, nodes, monkeypatch, own):
    nodes.add("only")
    monkeypatch.setenv("RAY_ADDRESS", nodes.cluster.address)
    (shell.folder / "trainables.py").write_text("raise SystemExit('the wrong module was imported')")
    (shell.folder / "mine.py").write_text(OWN)
    assert shell(f"estimate tiny.yaml models.jem=null {own} --json")["models"]["cnn"]["fits"]


def test_a_package_that_offline_nodes_cannot_install_is_named(nodes, monkeypatch):
    monkeypatch.setattr(versions, "requires", lambda _: ["numpy", "not-on-the-cluster>=1"])
    monkeypatch.setattr(versions, "version", lambda _: "1.2")
    with patch.dict(os.environ):
        jobs = jobs_api.Jobs(nodes.address, print)
        with pytest.raises(JemsweepError, match=r"could not install not-on-the-cluster==1\.2\. "):
            jobs.result(jobs.start("lacking", {}, None))
