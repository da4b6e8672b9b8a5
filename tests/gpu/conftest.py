"""`make test-gpu`: the tests for a machine with cards. Those that can also run on the pretend GPU, which tests them."""

import json
import os
from pathlib import Path

import pytest
import torch

from tests.pretend_gpu import pretend_gpu
from tests.system.conftest import shell  # noqa: F401 (a fixture)

RESULTS = os.environ.get("GPU_RESULTS")  # the file to write, which `make test-gpu` names

reports = {}


@pytest.fixture
def card():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    yield torch.device("cuda")
    torch.cuda.empty_cache()


@pytest.fixture(params=["card", "pretend"])
def device(request, monkeypatch):
    """With cuDNN's deterministic kernels, so that two runs can be compared."""
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    if request.param == "card":
        yield request.getfixturevalue("card")
    else:
        with pretend_gpu() as pretend:
            yield pretend


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        found = {"outcome": report.outcome, "seconds": round(report.duration, 1), **dict(report.user_properties)}
        reports[report.nodeid] = found | ({} if report.passed else {"why": report.longreprtext})


def pytest_sessionfinish(exitstatus):
    if RESULTS:
        machine = {
            "gpus": [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())],
            "torch": torch.__version__,
            "cuda": torch.version.cuda,
        }
        Path(RESULTS).write_text(json.dumps({"passed": exitstatus == 0, **machine, "tests": reports}, indent=2) + "\n")
