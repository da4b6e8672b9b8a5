"""What the faults happen to: a Ray cluster, S3, MLflow and drivers, all as processes on loopback."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from orchestrator.privacy import NO_TELEMETRY, at_home, scratch_home
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.gateway import Gateway
from tests.servers import Mlflow, Seaweed

NAME = "chaos"
NODES = 2  # with one CPU each, so that a trial on two workers spans both
# Ray declares a node dead after about fifteen seconds of silence, and not after its usual minute.
HEALTH = {"health_check_period_ms": 1000, "health_check_timeout_ms": 3000, "health_check_failure_threshold": 4}
WORKER_TITLE = re.compile(r"ray::(?!IDLE|\w+Agent)")
PRIVATE = NO_TELEMETRY | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "AWS_EC2_METADATA_DISABLED": "true"}

Rule = Callable[[Any], Any]  # for a `Gateway`


class Lab:
    """One sweep's surroundings. The harness itself reaches the store and MLflow directly, so no fault blinds it."""

    def __init__(self, folder: Path, store: str, held: ExitStack, bugs: Sequence[str] = ()) -> None:
        self.folder, self.bugs = folder, bugs
        self.drivers: list[subprocess.Popen[bytes]] = []
        self.s3_rules: list[Rule] = []
        self.mlflow_rules: list[Rule] = []
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_", "MLFLOW_", "JEMSWEEP_"))]:
            del os.environ[name]
        os.environ.update(PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(), JEMSWEEP_CACHE=str(folder / "cache"))
        os.environ.update(RAY_worker_niceness="0")  # or Ray's workers would yield to every other process
        held.enter_context(at_home(held.enter_context(scratch_home())))

        self.disk = self._made("disk")  # holds a folder store, and the checkpoints that wait to be uploaded
        self.disk_is_small = held.enter_context(_small_disk(self.disk))
        self.mlflow = held.enter_context(Mlflow(self._made("mlflow")))
        self.environment = {"MLFLOW_TRACKING_URI": _gateway(held, self.mlflow.port, self.mlflow_rules)}
        self.store = "s3://sweeps/lab" if store == "s3" else str(self.disk / "sweeps")
        if store == "s3":
            s3 = held.enter_context(Seaweed(self._made("s3")))
            os.environ.update(s3.environment)
            self.environment["AWS_ENDPOINT_URL"] = _gateway(held, s3.port, self.s3_rules)
        self.records = Records(open_store(self.store), NAME)
        self.records.store.folders()  # which makes its client now, with the direct address
        self._start_cluster(held)
        shutil.copy(Path(__file__).with_name("paced.py"), folder)

    def start_driver(self, *words: str) -> "subprocess.Popen[bytes]":
        program = ["benchmarks.faults.bugs", ",".join(self.bugs)] if self.bugs else ["orchestrator"]
        command = [sys.executable, "-P", "-m", *program, *words, "--store", self.store]
        environment = os.environ | self.environment | {"RAY_ADDRESS": self.cluster.address}
        with (self.folder / f"driver-{len(self.drivers):03}.log").open("w") as log:
            driver = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self.drivers.append(driver)
        return driver

    def live_drivers(self) -> list[psutil.Process]:
        return _processes([driver.pid for driver in self.drivers if driver.poll() is None])

    def nodes(self) -> list[Any]:
        """The worker nodes that live, oldest first."""
        return [node for node in list(self._nodes) if _raylet(node).poll() is None]

    def processes_of(self, node: Any) -> list[psutil.Process]:
        with suppress(psutil.Error, KeyError):
            raylet = psutil.Process(_raylet(node).pid)
            return [raylet, *raylet.children(recursive=True)]
        return []

    def workers(self) -> list[psutil.Process]:
        """The processes that run a job, or wait for their next."""
        processes = (one for node in self.nodes() for one in self.processes_of(node))
        return [one for one in processes if WORKER_TITLE.match(_title(one))]

    def replace_lost_nodes(self) -> None:
        """As an autoscaler does. Call it from the main thread: a node ends with the thread that started it."""
        self._nodes = self.nodes()
        while len(self._nodes) < NODES:
            with patch.dict(os.environ, self.environment | {"TMPDIR": str(self.disk)}):
                self._nodes.append(self.cluster.add_node(num_cpus=1, object_store_memory=2**27, wait=False))

    def _start_cluster(self, held: ExitStack) -> None:
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": HEALTH}
        with patch.dict(os.environ, self.environment):
            self.cluster = Cluster(initialize_head=True, head_node_args=head)
        self._nodes: list[Any] = []
        held.callback(self.cluster.shutdown)
        held.callback(self._kill_all)
        self.replace_lost_nodes()

    def _kill_all(self) -> None:
        for process in (*self.live_drivers(), *(one for node in self.nodes() for one in self.processes_of(node))):
            with suppress(psutil.Error):
                process.kill()

    def _made(self, name: str) -> Path:
        (self.folder / name).mkdir()
        return self.folder / name


def _gateway(held: ExitStack, port: int, rules: list[Rule]) -> str:
    def first_verdict(request: Any) -> Any:
        return next(filter(None, (rule(request) for rule in list(rules))), None)

    return held.enter_context(Gateway(port, first_verdict)).url


@contextmanager
def _small_disk(folder: Path) -> Iterator[bool]:
    """Whether a disk that can be filled is mounted there, which takes root."""
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder], capture_output=True)
    try:
        yield mounted.returncode == 0
    finally:
        if mounted.returncode == 0:
            subprocess.run(["umount", "--lazy", folder], check=True)


def _raylet(node: Any) -> Any:
    return node.all_processes["raylet"][0].process


def _processes(pids: list[int]) -> list[psutil.Process]:
    found = []
    for pid in pids:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return found


def _title(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""
