"""What the faults happen to: a Ray cluster, S3, MLflow and commands, all as processes on loopback."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.faults.commands import Command
from benchmarks.faults.desk import Desk
from orchestrator.privacy import NO_TELEMETRY, at_home, scratch_home
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.gateway import Gateway
from tests.servers import Mlflow, Seaweed
from tests.waiting import free_port

NAME = "chaos"
NODES = 2  # with one CPU each
SHARE = 0.7  # of a CPU for each worker of the long sweep: two must span both nodes, and the races get the rest
# Ray declares a node dead after about fifteen seconds of silence, and not after its usual minute.
HEALTH = {"health_check_period_ms": 1000, "health_check_timeout_ms": 3000, "health_check_failure_threshold": 4}
UNWATCHED = {"enable_metrics_collection": False, "event_stats": False, "task_events_report_interval_ms": 0}
NODE = {"object_store_memory": 2**27, "include_log_monitor": False}
WORKER_TITLE = re.compile(r"ray::(?!IDLE|\w+Agent|JobSupervisor)")
PRIVATE = NO_TELEMETRY | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "AWS_EC2_METADATA_DISABLED": "true"}

Rule = Callable[[Any], Any]  # for a `Gateway`


class Lab:
    """The sweeps' surroundings. The harness itself reaches the store and MLflow directly, so no fault blinds it."""

    def __init__(self, folder: Path, store: str, held: ExitStack, bugs: Sequence[str] = ()) -> None:
        self.folder = folder
        self.drivers: list[Command] = []  # of the long sweep
        self.troubled_until = 0.0  # when the faults so far have all ended, in seconds since 1970
        self.s3_rules: list[Rule] = []
        self.mlflow_rules: list[Rule] = []
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_", "MLFLOW_", "JEMSWEEP_"))]:
            del os.environ[name]
        os.environ.update(PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(), JEMSWEEP_CACHE=str(folder / "cache"))
        os.environ.update(RAY_worker_niceness="0")  # or Ray's workers would yield to every other process
        os.environ.update(RAY_AUTH_MODE="token", PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker would compile the source again
        held.enter_context(at_home(held.enter_context(scratch_home())))

        self.disk = self._made("disk")  # holds a folder store, and the checkpoints that wait to be uploaded
        self.disk_is_small = held.enter_context(_small_disk(self.disk))
        self.mlflow = held.enter_context(Mlflow(self._made("mlflow")))
        self.environment = {"MLFLOW_TRACKING_URI": _gateway(held, self.mlflow.port, self.mlflow_rules)}
        self._stores = "s3://sweeps" if store == "s3" else str(self.disk)
        if store == "s3":
            s3 = held.enter_context(Seaweed(self._made("s3")))
            os.environ.update(s3.environment)
            self.environment["AWS_ENDPOINT_URL"] = _gateway(held, s3.port, self.s3_rules)
        self.records = self.records_of(NAME)
        self._start_cluster(held)
        self.desk = Desk(folder, self.environment | {"RAY_ADDRESS": self.cluster.address}, held, bugs)

    def records_of(self, name: str) -> Records:
        """In a store of its own."""
        return Records(open_store(f"{self._stores}/{name}"), name)

    def is_reachable(self) -> bool:
        """Whether no fault stands between the commands and S3 or MLflow."""
        return not self.s3_rules and not self.mlflow_rules

    def start_driver(self, *words: str) -> Command:
        self.drivers.append(self.desk.start(self.records, *words))
        return self.drivers[-1]

    def live_drivers(self) -> list[psutil.Process]:
        return _processes([driver.pid for driver in self.drivers if driver.status is None])

    def jobs_of(self, records: Records) -> list[Any]:
        """Those that were submitted to the cluster."""
        return [job for job in self._jobs.list_jobs() if f"-{records.name}-" in (job.submission_id or "")]

    def keep_log_of(self, job: Any) -> Iterator[str]:
        """Yields a violation if it has a traceback."""
        said = self._jobs.get_job_logs(job.submission_id)
        (self.folder / f"{job.submission_id}.log").write_text(said)
        if "Traceback" in said:
            yield f"traceback: the job {job.submission_id} has one, and ends with {said.splitlines()[-1][:200]!r}"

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
            variables = self.environment | {"TMPDIR": str(self.disk)}
            self._nodes.append(self.cluster.add_node(num_cpus=1, wait=False, env_vars=variables, **NODE))

    def _start_cluster(self, held: ExitStack) -> None:
        from ray.cluster_utils import Cluster
        from ray.job_submission import JobSubmissionClient

        port = free_port()
        head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": port, "no_monitor": True}
        head |= NODE | {"_system_config": HEALTH | UNWATCHED, "env_vars": self.environment}
        self.cluster = Cluster(initialize_head=True, head_node_args=head)
        self.dashboard = f"http://127.0.0.1:{port}"
        self._nodes: list[Any] = []
        held.callback(self.cluster.shutdown)
        held.callback(self._kill_all)
        self.replace_lost_nodes()
        self._jobs = JobSubmissionClient(self.dashboard)

    def _kill_all(self) -> None:
        for process in [one for node in (self.cluster.head_node, *self.nodes()) for one in self.processes_of(node)]:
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
