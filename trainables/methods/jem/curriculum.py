"""Lets the sampler's steps rise from 0 as the network learns to tell its samples from the data, as in `dat`."""

import torch
from torch import Tensor, nn

JUDGED = 1000  # samples, after which the steps may rise


class Curriculum(nn.Module):
    """Counts on the device, so that a checkpoint holds all of it."""

    steps: Tensor
    samples: Tensor  # since the steps could last rise
    separated: Tensor

    def __init__(self, most: int, threshold: float) -> None:
        super().__init__()
        self.most, self.threshold = most, threshold
        for name in ("steps", "samples", "separated"):
            self.register_buffer(name, torch.zeros(()))

    def see(self, separation: Tensor, samples: int) -> None:
        """`separation` is the AUROC of the data against this many samples."""
        self.samples += samples
        self.separated += samples * separation
        is_due = self.samples >= JUDGED
        self.steps += is_due & (self.separated >= self.threshold * self.samples) & (self.steps < self.most)
        self.samples *= ~is_due
        self.separated *= ~is_due

    def skip_to_mean(self, samples: int) -> None:
        """For timing: to the mean steps of a training with this many samples, in which they rise whenever they may."""
        self.steps.fill_(torch.arange(samples // JUDGED + 1.0).clamp(max=self.most).mean().round().item())
