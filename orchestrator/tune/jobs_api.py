"""Ray's Jobs API: finds what a cluster lacks, and starts `orchestrator.remote` there with a request."""

import json
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from orchestrator.privacy import NO_TELEMETRY
from orchestrator.tracking.location import without_secrets
from orchestrator.tune import internals, versions
from orchestrator.tune.shipping import JOB_MARK, copy_jemsweep, copy_own_code
from search_spaces.schema import SweepFile
from trainables.errors import InputError, JemsweepError, gist, some

REQUEST = "request.json"
ANSWER = "jemsweep answers: "  # begins the line of a job's output that holds its result
CONTACT = 8.0  # seconds for the dashboard's first answer
OUTAGE = 120.0  # seconds for which it may then be out of reach, while a job is awaited
INSTALLING = 3600  # seconds for a node to install packages. Ray's own 600 are too few for torch
SHOWN = 12  # lines of a failure's reason, and of the job's output
REFUSED = "The cluster at {} refused the token. Set RAY_AUTH_TOKEN to its own."

# Needs nothing but Python, so that it can say what else is missing.
INVENTORY = (
    "import importlib.metadata as m, json, platform;"
    "packages = [[str(d.metadata['Name']), d.version] for d in m.distributions()];"
    f"print({ANSWER!r} + json.dumps({{'result': [platform.python_version(), packages]}}))"
)


class DashboardError(JemsweepError):
    """The dashboard did not answer, or failed in a way that may pass."""


class Jobs:
    """A connection to a cluster's dashboard, through which jobs are submitted and followed."""

    def __init__(self, address: str, say: Callable[[str], None]) -> None:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("Write --address as http://HEAD:8265, Ray's dashboard. The token goes in RAY_AUTH_TOKEN.")
        self.address, self.say = address.rstrip("/"), say
        os.environ.update(NO_TELEMETRY, RAY_API_SERVER_ADDRESS=self.address)  # Ray prefers it to an argument
        if os.environ.get("RAY_AUTH_TOKEN"):
            os.environ.setdefault("RAY_AUTH_MODE", "token")
        self.ray_version = self._contact()

        from ray.job_submission import JobSubmissionClient

        internals.quiet_uploads()
        with self._errors():
            self.client = JobSubmissionClient(self.address)
            self.client.list_jobs()

    @cached_property
    def inventory(self) -> versions.Inventory:
        """What the head has installed."""
        with self._errors():
            job = self.client.submit_job(
                entrypoint=shlex.join(["python", "-c", INVENTORY]), submission_id=_job_id("look")
            )
        return versions.Inventory.of(self.ray_version, *self.result(job))

    def start(self, name: str, request: dict[str, Any], file: SweepFile | None) -> str:
        """Submits a request and returns the job's id. Nothing of this machine's environment goes along."""
        environment: dict[str, Any] = {"env_vars": {JOB_MARK: "1", "RAY_JOB_STOP_WAIT_TIME_S": "300"}}
        lacking = self.inventory.to_install(request.get("extras", ()), self.say)
        if lacking:
            self.say(f"The cluster lacks {some(lacking, 30)}, which Ray will install.")
            environment |= {"pip": lacking, "config": {"setup_timeout_seconds": INSTALLING}}
        with TemporaryDirectory() as folder, self._errors():
            copy_jemsweep(Path(folder))
            if file and file.code and Path(file.code).is_dir():
                copy_own_code(Path(file.code), Path(folder), file.notify)
            Path(folder, REQUEST).write_text(json.dumps(request))
            return self.client.submit_job(
                entrypoint="python -m orchestrator.remote",
                submission_id=_job_id(name),
                runtime_env=environment | {"working_dir": folder},
            )

    def result(self, job: str, unless: Callable[[], object] = lambda: False) -> Any:
        """Waits for the job's answer, or until `unless`, through outages of the dashboard. Its errors are raised."""
        failing_since = None
        while not unless():
            try:
                with self._errors():
                    info = self.client.get_job_info(job)
                    output = self.client.get_job_logs(job) if info.status.is_terminal() else None
                failing_since = None
            except DashboardError as error:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > OUTAGE:
                    raise JemsweepError(f"{error}\nIf its head still lives, the job {job} goes on there.") from None
                output = None
            if output is not None:
                return _answer(info, output)
            time.sleep(0.5)
        return None

    def _contact(self) -> str:
        """Returns the cluster's version of Ray. Ray's client would wait for ever on an address that drops packets."""
        import requests

        try:
            answer = requests.get(f"{self.address}/api/version", headers=internals.token_headers(), timeout=CONTACT)
            if answer.status_code in (401, 403):
                raise InputError(REFUSED.format(self.address))
            return str(answer.json()["ray_version"])
        except (requests.RequestException, KeyError, TypeError) as error:
            raise InputError(
                f"No Ray dashboard answers at {self.address} ({type(error).__name__}). Check --address and any tunnel."
            ) from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(REFUSED.format(self.address)) from None
        except (OSError, RuntimeError) as error:
            raise DashboardError(f"The cluster at {self.address} failed: {gist(error)}") from None


def why_it_failed(info: Any, output: str) -> str:
    """For a job that ended with no answer: Ray's own reason, and the last of what the job printed."""
    # Ray ends its reason with the job's last lines, if there are any.
    reason = (info.message or "").partition(", last available logs")[0]
    pip = (info.runtime_env or {}).get("pip")
    if pip and "runtime_env setup failed" in reason:
        opening = (
            f"The cluster could not install {some(pip['packages'], 30)}. "
            "If its nodes are offline or slow, add these to its image. Ray says:"
        )
        output = ""
    else:
        opening = f"The job {info.submission_id} is {info.status.value.lower()}. Ray says:"
    lines = [opening, *reason.strip().splitlines()[-SHOWN:], *output.strip().splitlines()[-SHOWN:]]
    return without_secrets("\n".join(lines))  # pip may name an index with its password


def _answer(info: Any, output: str) -> Any:
    lines = [line for line in output.splitlines() if line.startswith(ANSWER)]
    if not lines:
        raise JemsweepError(why_it_failed(info, output))
    answer = json.loads(lines[-1].removeprefix(ANSWER))
    if "error" in answer:
        raise (InputError if answer["bad_input"] else JemsweepError)(f"On the cluster: {answer['error']}")
    return answer["result"]


def _job_id(name: str) -> str:
    return f"jemsweep-{name}-{uuid4().hex[:8]}"
