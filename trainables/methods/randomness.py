"""Makes the randomness of torch, NumPy and Python a function of a seed."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from trainables.settings import Sampled


def seed_everything(device: torch.device, seed: int) -> None:
    """The default generators, from which dropout, CUDA graphs and a user's code draw."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the default generators, and puts them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            seed_everything(device, seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def mirrored_noise(settings: Sampled, *shape: int) -> Tensor:
    """Standard normal, (draws, *shape), in pairs of opposite sign: a few draws then lean to no class.

    It is drawn on the CPU, so that a model predicts alike on every device.
    """
    generator = torch.Generator().manual_seed(settings.draw_seed)
    half = torch.randn((settings.draws + 1) // 2, *shape, generator=generator)
    return torch.cat([half, -half])[: settings.draws]
