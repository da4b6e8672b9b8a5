"""The benchmarks, at their published sizes. Their figures are recorded beside the targets; only a fall-back fails."""

import pytest
import torch

from benchmarks import classifier_step, jem_step
from tests.gpu.test_training import assert_nothing_fell_back

pytestmark = pytest.mark.slow


@pytest.fixture
def benchmark(card, record_property, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)

    def benchmark(measure, target):
        try:
            found = measure()
        except torch.OutOfMemoryError:
            pytest.skip("it does not fit this GPU")
        record_property("measured", found | {"target": target, "met": found["ratio"] >= target})
        assert_nothing_fell_back(found["used"], found["fallbacks"])

    return benchmark


@pytest.mark.parametrize("work", jem_step.TARGETS)
def test_a_jems_step(work, benchmark, card):
    benchmark(lambda: jem_step.measure(card, work), jem_step.TARGETS[work])


def test_a_classifiers_step(benchmark, card):
    benchmark(lambda: classifier_step.measure(card), classifier_step.TARGET)
