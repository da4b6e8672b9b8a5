"""The divergence monitor, on made-up runs whose gap is scaled as it would be by smaller and larger images."""

import math

import numpy as np
import pytest

from trainables.methods.jem.diagnostics import sampler_health
from trainables.training.divergence import DivergenceMonitor

SCALES = pytest.mark.parametrize("scale", [0.1, 1, 30, 3000])


def row(gap, separation, distance, gradient=0.02, absmax=1.2):
    return {
        "cross_entropy": 0.5,
        "logp_data": gap,
        "logp_samples": 0.0,
        "sgld_grad_rms": gradient,
        "sample_absmax": absmax,
        "separation": separation,
        "distance": distance,
    }


def healthy(scale, steps=400):
    random = np.random.default_rng(0)
    start = [row(scale * 1.15 ** (step - 80), 1.0, 3.6 - step / 80) for step in range(80)]
    settling = [
        row(
            scale * random.normal(0, 0.1), random.uniform(0.2, 0.6), 1.1 + 1.5 * 0.95**step, absmax=random.uniform(1, 6)
        )
        for step in range(steps)
    ]
    return start + settling


def first_alarm(rows, **options):
    monitor = DivergenceMonitor(**options)
    for step, signals in enumerate(rows, 1):
        alarm = monitor.see(step, signals, sampler_health(signals) if "separation" in signals else None)
        if alarm:
            return alarm
    return None


@SCALES
def test_a_healthy_run_raises_nothing_however_high_its_gap_climbs(scale):
    assert first_alarm(healthy(scale)) is None


@SCALES
def test_a_brief_excursion_raises_nothing(scale):
    assert first_alarm([*healthy(scale), *[row(5 * scale, 1.0, 2.5, 0.1, 3)] * 8, *healthy(scale)[200:]]) is None


@SCALES
@pytest.mark.parametrize("clamped", [False, True])
def test_a_runaway_is_seen_soon_and_dated_to_its_start(scale, clamped):
    growth = 1.4 ** np.arange(1, 30)
    blast = [row(0.1 * scale * g**2, 1.0, min(g, 5) if clamped else g, 0.02 * g, 1 if clamped else g) for g in growth]
    alarm = first_alarm(healthy(scale) + blast)
    assert alarm.kind == "runaway"
    assert 480 <= alarm.onset < alarm.step <= 490


@SCALES
@pytest.mark.parametrize("before", [0, 300])
def test_a_stall_is_seen_early_or_late(scale, before):
    alarm = first_alarm(healthy(scale)[:before] + [row(10 * scale, 1.0, 3.0, 0.2, 1.0)] * 220)
    assert (alarm.kind, alarm.onset) == ("stalled", before)


def test_a_slow_start_is_no_stall():
    assert first_alarm([row(5, 1.0, 4 * 0.998**step) for step in range(400)]) is None
    assert first_alarm([row(5, 1.0, 4.0)] * 900, warmup=1000) is None


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("signal", row(0, 0, 0))
def test_anything_that_is_not_finite_is_a_runaway(signal, value):
    assert first_alarm([row(0, 0.5, 1) | {signal: value}]).seen == f"{signal} is not finite"


def test_a_classifier_may_spike_but_not_explode():
    calm = [{"cross_entropy": 0.7 * 0.98**step} for step in range(100)]
    assert first_alarm([*calm, *[{"cross_entropy": 500}] * 3, *calm]) is None
    assert first_alarm([*calm, *[{"cross_entropy": 500}] * 10]).onset == 100
