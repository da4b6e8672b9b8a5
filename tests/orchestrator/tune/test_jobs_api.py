from importlib.metadata import distributions, version
from types import SimpleNamespace

import pytest

from orchestrator.tune import jobs_api
from orchestrator.tune.jobs_api import ANSWER, Jobs, unmet, why_it_failed
from trainables.errors import InputError, JemsweepError

RAY = version("ray")


@pytest.fixture(scope="module")
def packages():
    return {one.name: one.version for one in distributions()}


def test_what_the_head_lacks_is_named_at_this_machines_version(packages):
    assert unmet("3.12.1", packages, RAY) == []
    assert unmet("3.13.0rc1", packages | {"optuna": "3.0"}, RAY) == [f"optuna=={version('optuna')}"]


@pytest.mark.parametrize(
    ("python", "has", "runs", "said"),
    [
        ("3.10.14", RAY, RAY, "runs Python 3.10.14, and jemsweep needs >=3.11"),
        ("3.11.9", "2.40.0", "2.40.0", "runs Ray 2.40.0"),
        ("3.11.9", "2.40.0", RAY, "not the one that runs Ray"),
    ],
)
def test_a_wrong_python_or_ray_is_refused(packages, python, has, runs, said):
    with pytest.raises(InputError, match=said):
        unmet(python, packages | {"ray": has}, runs)


def failed(message, runtime_env=None):
    status = SimpleNamespace(value="FAILED")
    return SimpleNamespace(submission_id="job", status=status, message=message, runtime_env=runtime_env)


def test_rays_reason_is_shown_beside_the_jobs_output_and_without_a_password():
    said = why_it_failed(failed("Job supervisor actor died: the node ran out of memory"), "Running tiny\n")
    assert said.splitlines()[1:] == ["Job supervisor actor died: the node ran out of memory", "Running tiny"]
    reason = "runtime_env setup failed:\nLooking in https://me:hush@index.example\nNo space left on device"
    said = why_it_failed(failed(reason, {"pip": {"packages": ["torch==2.9"]}}), "")
    assert ("install torch==2.9" in said, "No space left" in said, "hush" in said) == (True, True, False)


@pytest.mark.parametrize("outage", [100, 200])
def test_a_job_is_awaited_through_two_minutes_without_its_dashboard(outage, monkeypatch):
    slept = []
    monkeypatch.setattr(jobs_api, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept)))

    def get_job_info(job):
        if sum(slept) < outage:
            raise ConnectionError("refused")
        return SimpleNamespace(status=SimpleNamespace(is_terminal=lambda: True))

    jobs = Jobs.__new__(Jobs)
    jobs.address = "http://head"
    jobs.client = SimpleNamespace(get_job_info=get_job_info, get_job_logs=lambda job: ANSWER + '{"result": 7}')
    if outage < jobs_api.OUTAGE:
        assert jobs.result("mine") == 7
    else:
        with pytest.raises(JemsweepError, match="the job mine goes on there"):
            jobs.result("mine")
