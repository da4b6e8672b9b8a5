"""A pretend GPU. It computes on the CPU, and fails where a card would.

    with pretend_gpu() as device:
        Trainer(settings, data, device=device)

Tensors that were put on it say that their device is `cuda:0`, so jemsweep's own GPU code runs, CUDA graphs included.
It shows that this code is consistent. It says nothing of kernels, drivers, memory or speed.
"""

from contextlib import contextmanager

import pytest
import torch

from tests.pretend_gpu.placement import DEVICE, Card, Placement
from tests.pretend_gpu.runtime import stand_ins
from trainables.training.loop.turns import Turns


@contextmanager
def pretend_gpu():
    card, run = Card(), Turns._run

    def run_there(turns, function):
        """torch's modes hold for one thread, and a user's loop has its own."""
        with Placement(card):
            run(turns, function)

    with pytest.MonkeyPatch.context() as patch, Placement(card):
        for name, stand_in in stand_ins(card).items():
            patch.setattr(name, stand_in)
        patch.setattr(Turns, "_run", run_there)
        yield torch.device(DEVICE.type)
