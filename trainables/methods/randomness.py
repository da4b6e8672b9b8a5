"""Makes torch's randomness a function of a seed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from trainables.settings import Sampled


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout and CUDA graphs draw from the default generators, so those are seeded here, and put back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def mirrored_noise(settings: Sampled, *shape: int) -> Tensor:
    """Standard normal, (draws, *shape), in pairs of opposite sign: a few draws then lean to no class.

    It is drawn on the CPU, so that a model predicts alike on every device.
    """
    generator = torch.Generator().manual_seed(settings.draw_seed)
    half = torch.randn((settings.draws + 1) // 2, *shape, generator=generator)
    return torch.cat([half, -half])[: settings.draws]
