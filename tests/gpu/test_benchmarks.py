"""The benchmarks, at their published sizes. Each fails if it falls back, or misses its target by more than a fifth."""

import math
from functools import cache

import pytest
import torch

from benchmarks import classifier_step, jem_step, loop_overhead, shared_card
from tests.gpu.test_training import assert_nothing_fell_back

ENOUGH = 0.8  # of a target

throughput = cache(shared_card.throughput)


@pytest.fixture
def benchmark(record_property, monkeypatch):
    """The figures are recorded first, so that a failure keeps them."""
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)

    def benchmark(measure, target):
        try:
            found = measure()
        except torch.OutOfMemoryError:
            pytest.skip("it does not fit this GPU")
        ratio = found["ratio"]
        record_property("measured", found | {"target": target, "met": ratio >= target})
        assert ratio >= ENOUGH * target, f"{ratio:.2f}× misses the target of {target:.2f}× by more than a fifth"
        return found

    return benchmark


@pytest.mark.slow
@pytest.mark.parametrize("work", jem_step.TARGETS)
def test_a_jems_step(work, benchmark, card):
    assert_nothing_fell_back(**benchmark(lambda: jem_step.measure(card, work), jem_step.TARGETS[work]))


@pytest.mark.slow
def test_a_classifiers_step(benchmark, card):
    assert_nothing_fell_back(**benchmark(lambda: classifier_step.measure(card), classifier_step.TARGET))


@pytest.mark.slow
@pytest.mark.parametrize("at_once", shared_card.AT_ONCE)
def test_trials_an_hour_on_one_card(at_once, benchmark, card):
    def measure():
        return shared_card.compared(throughput(card, at_once), throughput(card, 1))

    assert_nothing_fell_back(**benchmark(measure, shared_card.TARGET))


@pytest.mark.slow
def test_a_wrapped_loop(benchmark, card):
    benchmark(loop_overhead.measure, loop_overhead.TARGET)


def test_a_pretended_miss_fails_only_beyond_a_fifth_and_is_recorded_either_way(benchmark, request):
    for ratio in (12.0, 8.0):
        benchmark(lambda ratio=ratio: {"ratio": ratio}, 10)
    for ratio in (7.9, math.nan):
        with pytest.raises(AssertionError, match="by more than a fifth"):
            benchmark(lambda ratio=ratio: {"ratio": ratio}, 10)
    assert [found["met"] for _, found in request.node.user_properties] == [True, False, False, False]
