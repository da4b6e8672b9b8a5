"""The Slurm script, run for real with stand-ins for Slurm, Ray and jemsweep. Each notes what befalls it."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

PRELUDE = """#!/bin/bash
note() { echo "$*" >>"$NOTES/events"; }
keep() { printf '%s\\n' "${@:2}" >"$NOTES/$1.words"; env >"$NOTES/$1.env"; }
idle() { for _ in {1..400}; do sleep 0.05; done; exit 99; }
"""
STAND_INS = {
    "srun": """
        while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && export NODE=${1#*=}; shift; done
        exec "$@"
    """,
    "scontrol": """
        if [[ $1 == show ]]; then tr , '\\n' <<<"$3"; else note "$@"; fi
    """,
    "getent": "printf '%s STREAM a\\n' 127.0.1.1 192.0.2.10 192.0.2.11",
    "ray": """
        [[ $NODE == "${BROKEN_NODE:-}" ]] && exit 1
        trap 'note "$NODE down"; exit 1' TERM
        keep "$NODE" "$@"
        cat ~/ray_bootstrap_config.yaml ~/.aws/config >"$NOTES/$NODE.home" 2>/dev/null
        note "$NODE up"
        idle
    """,
    "python": """
        [[ ${NEVER_JOINS:-} ]] && exit 1
        for _ in {1..20}; do (($(grep -c ' up$' "$NOTES/events") >= $3)) && exit; sleep 0.02; done
        exit 1
    """,
    "jemsweep": """
        trap 'sleep 0.3; note checkpointed; exit "${STATUS_ON_TERM:-130}"' TERM
        [[ ${DEAF:-} ]] && trap '' TERM
        keep driver "$@"
        note "driver started"
        [[ ${STATUS:-} ]] && exit "$STATUS"
        idle
    """,
}


class Job:
    def __init__(self, script, folder, arguments, environment):
        self.notes, self.home, self.scratch, programs = (folder / name for name in ("notes", "home", "local", "bin"))
        for one in (self.notes, self.home / ".aws", self.scratch, programs):
            one.mkdir(parents=True)
        (self.home / ".aws/config").write_text("[default]\n")
        (self.notes / "events").touch()
        for name, body in STAND_INS.items():
            (programs / name).write_text(PRELUDE + body)
            (programs / name).chmod(0o755)
        given = {
            "PATH": f"{programs}:{os.defpath}",
            "HOME": str(self.home),
            "NOTES": str(self.notes),
            "JEMSWEEP_SCRATCH": str(self.scratch),
            "SLURM_JOB_ID": "42",
            "SLURM_JOB_NODELIST": "a,b,c",
            "SLURMD_NODENAME": "a",
            "SLURM_CPUS_PER_TASK": "8",
            "SLURM_GPUS_ON_NODE": "2",
        }
        with (self.notes / "log").open("w") as log:
            command = ["bash", script, *arguments]
            self.shell = subprocess.Popen(command, env=given | environment, stderr=log, start_new_session=True)

    @property
    def events(self):
        return self.read("events").splitlines()

    def read(self, name):
        return (self.notes / name).read_text()

    def environment(self, name):
        return dict(line.split("=", 1) for line in self.read(f"{name}.env").splitlines())

    def send(self, number, after="driver started"):
        deadline = time.monotonic() + 15
        while after not in self.events:
            assert time.monotonic() < deadline, self.read("log")
            time.sleep(0.02)
        self.shell.send_signal(number)

    def wait(self):
        """The exit status, once it is clear that the job left no node and no file, and spared the home."""
        status = self.shell.wait(15)
        assert {event.replace(" up", " down") for event in self.events} <= set(self.events)
        assert not list(self.scratch.iterdir())
        assert sorted(path.name for path in self.home.rglob("*")) == [".aws", "config"]
        return status

    @property
    def requeued(self):
        return "requeue 42" in self.events


@pytest.fixture
def script(root):
    return root / "cluster/slurm.sbatch"


@pytest.fixture
def sbatch(script, tmp_path_factory):
    jobs = []

    def start(arguments=("study.yaml", "tracking.tags={a: b}"), **environment):
        jobs.append(Job(script, tmp_path_factory.mktemp("job"), arguments, environment))
        return jobs[-1]

    yield start
    for job in jobs:
        if job.shell.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(job.shell.pid, signal.SIGKILL)  # the group that Job made
            job.shell.wait()


@pytest.fixture
def time_limit(script):
    """The signal that the script asks Slurm to send to its shell alone."""
    name, seconds = re.search(r"^#SBATCH --signal=B:(\w+)@(\d+)$", script.read_text(), re.MULTILINE).groups()
    assert name != "USR1"
    assert int(seconds) > int(re.search(r"JEMSWEEP_STOP_WAIT_S:-(\d+)", script.read_text())[1])
    return signal.Signals[f"SIG{name}"]


def test_shellcheck_finds_nothing(root, script, validator):
    subprocess.run([validator("shellcheck"), script, root / "docker/make-env.sh"], check=True)


def test_at_the_time_limit_trials_checkpoint_then_nodes_end_then_the_job_is_requeued(sbatch, time_limit):
    job = sbatch()
    job.send(time_limit)
    assert job.wait() == 130
    events = job.events
    assert events[0] == "a up"
    assert events[3:5] == ["driver started", "checkpointed"]
    assert sorted(events[5:-1]) == ["a down", "b down", "c down"]
    assert events[-1] == "requeue 42"


def test_a_requeued_job_runs_the_same_command(sbatch):
    job = sbatch(SLURM_RESTART_COUNT="1", SLURM_JOB_NODELIST="b,d", SLURMD_NODENAME="d", STATUS="0")
    assert job.wait() == 0
    assert job.events[:3] == ["d up", "b up", "driver started"]
    assert job.read("driver.words").splitlines() == ["run", "study.yaml", "tracking.tags={a: b}"]


def test_a_driver_that_does_not_stop_is_killed_in_time_to_requeue(sbatch, time_limit):
    job = sbatch(DEAF="1", JEMSWEEP_STOP_WAIT_S="1")
    job.send(time_limit)
    assert job.wait() == 137
    assert job.requeued


def test_the_time_limit_before_ray_is_up_requeues(sbatch, time_limit):
    job = sbatch(NEVER_JOINS="1")
    job.send(time_limit, after="a up")
    assert job.wait() == 130
    assert job.events == ["a up", "a down", "requeue 42"]


@pytest.mark.parametrize(
    ("environment", "status"),
    [({"STATUS_ON_TERM": "0"}, 0), ({"STATUS_ON_TERM": "1"}, 1), ({"SLURM_RESTART_COUNT": "50"}, 130)],
    ids=["finished", "failed", "too many restarts"],
)
def test_the_time_limit_does_not_always_requeue(sbatch, time_limit, environment, status):
    job = sbatch(**environment)
    job.send(time_limit)
    assert job.wait() == status
    assert not job.requeued


def test_a_cancelled_job_checkpoints_and_is_not_requeued(sbatch):
    job = sbatch()
    job.send(signal.SIGTERM)
    assert job.wait() == 130
    assert job.events[4] == "checkpointed"
    assert not job.requeued


@pytest.mark.parametrize("status", [0, 1, 2, 130])
def test_a_sweep_that_ends_by_itself_is_not_requeued(sbatch, status):
    job = sbatch(STATUS=str(status))
    assert job.wait() == status
    assert not job.requeued


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"BROKEN_NODE": "a"}, "ended as it started"),
        ({"BROKEN_NODE": "c"}, "ended as it started"),
        ({"NEVER_JOINS": "1", "JEMSWEEP_START_WAIT_S": "1"}, "after 1 seconds"),
    ],
)
def test_no_sweep_starts_on_a_cluster_that_did_not_form(sbatch, environment, message):
    job = sbatch(**environment)
    assert job.wait() == 1
    assert message in job.read("log")
    assert "driver started" not in job.events


def test_no_sweep_named_is_bad_input(sbatch):
    job = sbatch(arguments=())
    assert job.wait() == 2
    assert "usage" in job.read("log")


def test_nodes_fit_the_job_share_a_new_token_and_call_nobody(sbatch, ray_options):
    job, other = sbatch(STATUS="0"), sbatch(STATUS="0")
    assert job.wait() == other.wait() == 0
    driver = job.environment("driver")
    assert len(driver["RAY_AUTH_TOKEN"]) == 64
    assert driver["RAY_AUTH_TOKEN"] != other.environment("driver")["RAY_AUTH_TOKEN"]
    options = {}
    for node in "abc":
        verb, *words = job.read(f"{node}.words").splitlines()
        options[node] = ray_options(words)
        assert (verb, options[node]["block"], options[node]["num_cpus"], options[node]["num_gpus"]) == (
            "start",
            1,
            8,
            2,
        )
        assert driver["RAY_AUTH_TOKEN"] not in str(words)
        wanted = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": driver["RAY_AUTH_TOKEN"], "HF_HUB_OFFLINE": "1"}
        wanted |= {"RAY_USAGE_STATS_ENABLED": "0", "AWS_EC2_METADATA_DISABLED": "true"}
        assert wanted.items() <= job.environment(node).items()
    assert options["a"]["node_ip_address"] == "192.0.2.10"  # not the loopback address that its name also has
    assert driver["RAY_ADDRESS"] == options["b"]["address"] == f"192.0.2.10:{options['a']['port']}"
    assert job.read("a.home") == "provider: {type: local}\n[default]\n"
    assert driver["HOME"] == job.environment("b")["HOME"] == str(job.home)


@pytest.mark.parametrize("uri", ["", "sqlite:////home/me/mlflow.db"])
def test_sqlite_goes_on_the_nodes_own_disk(sbatch, uri):
    job = sbatch(STATUS="0", MLFLOW_TRACKING_URI=uri)
    job.wait()
    assert Path(job.environment("driver")["MLFLOW_TRACKING_URI"].removeprefix("sqlite:///")).is_relative_to(job.scratch)


def test_the_users_server_and_token_are_kept(sbatch):
    given = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:5000", "RAY_AUTH_TOKEN": "the-users-own"}
    job = sbatch(STATUS="0", **given)
    job.wait()
    assert given.items() <= job.environment("driver").items()
