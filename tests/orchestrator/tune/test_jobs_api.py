from types import SimpleNamespace

import pytest

from orchestrator.tune import jobs_api
from orchestrator.tune.jobs_api import ANSWER, Jobs, why_it_failed
from trainables.errors import JemsweepError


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
