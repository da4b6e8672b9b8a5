"""Lets the sampler's steps rise from 0 as the network learns to tell its samples from the data, as in `dat`."""

import torch
from torch import Tensor, nn

JUDGED = 1000  # samples, after which the steps may rise


class Curriculum(nn.Module):
    """Counts on the device, so that a checkpoint holds all of it."""

    def __init__(self, most: int, threshold: float) -> None:
        super().__init__()
        self.most, self.threshold = most, threshold
        self.steps = nn.Buffer(torch.zeros(()))
        self.samples = nn.Buffer(torch.zeros(()))  # since the steps could last rise
        self.separated = nn.Buffer(torch.zeros(()))

    def see(self, separation: Tensor, samples: int) -> None:
        """`separation` is the AUROC of the data against this many samples."""
        self.samples += samples
        self.separated += samples * separation
        is_due = self.samples >= JUDGED
        self.steps += is_due & (self.separated >= self.threshold * self.samples) & (self.steps < self.most)
        self.samples *= ~is_due
        self.separated *= ~is_due
