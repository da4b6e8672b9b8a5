from pathlib import Path

import numpy as np
import pytest

from tests.samples import tiny_sweep


def chests(count, seed, shares=(0.3, 0.4), strength=14):
    """Noisy 8 px images. One finding brightens the top and another the left, faintly enough to leave doubt."""
    random = np.random.default_rng(seed)
    findings = (random.random((count, len(shares))) < shares).astype(np.int8)
    images = random.normal(110, 30, (count, 8, 8))
    images[:, :4] += strength * findings[:, 0, None, None]
    images[:, :, :4] += strength * findings[:, -1, None, None] * (len(shares) > 1)
    return images.clip(0, 255).astype(np.uint8), findings


@pytest.fixture
def save_chests(jemsweep):
    """Writes a set with one finding as the classes `ill` and `normal`, or with two as the findings `0` and `1`."""

    def save_chests(name, count, seed=0, shares=(0.3,), **options):
        images, findings = chests(count, seed, shares, **options)
        labels = findings if len(shares) > 1 else np.where(findings[:, 0], "ill", "normal")
        np.savez(name, images=images, labels=labels)
        return images, labels

    return save_chests


@pytest.fixture
def sweep_on(drive, sweeps):
    """Runs a sweep of one small classifier on a file, and gives its status."""

    def sweep_on(name, model=(), search=(), **sections):
        usual = {"method": "classifier", "network": "mlp", "epochs": 3, "warmup": 0, "lr": 3e-3}
        sweep = tiny_sweep(
            data={"path": str(Path(name).absolute()), "split": {"val": 0.3}},
            models={"m": usual | dict(model)},
            search={"trials": 1, "objective": "val/loss", "halving": False} | dict(search),
            **{"ood": {"inverted": {"invert": True}}} | sections,
        )
        return drive(sweep, sweeps)

    return sweep_on
