"""Lets the sampler's steps rise from 0 as the network learns to tell its samples from the data (Yin et al. 2025)."""

import torch
from torch import Tensor, nn

JUDGED = 1000  # samples, after which the steps may rise


class Curriculum(nn.Module):
    """Counts on the device, so that a checkpoint holds all of it."""

    def __init__(self, most: int, threshold: float) -> None:
        super().__init__()
        self.most, self.threshold = most, threshold
        self.steps, self.samples, self.separated = (nn.Buffer(torch.zeros(())) for _ in range(3))

    def see(self, separation: Tensor, samples: int) -> None:
        """`separation` is the AUROC of the data against this many samples."""
        self.samples += samples
        self.separated += samples * separation
        is_due = self.samples >= JUDGED
        self.steps += is_due & (self.separated >= self.threshold * self.samples) & (self.steps < self.most)
        self.samples *= ~is_due
        self.separated *= ~is_due
