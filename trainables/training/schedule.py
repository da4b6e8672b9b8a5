"""The learning rate at each step. Imports no torch."""

import math

from trainables.settings import Training


def learning_rate(settings: Training, step: int, epoch_steps: int) -> float:
    """Steps are counted from 1."""
    lr = settings.lr * min(1, step / max(1, settings.warmup))
    if settings.schedule == "cosine":
        lr *= (1 + math.cos(math.pi * (step - 1) / (settings.epochs * epoch_steps))) / 2
    return lr
