"""The learning rate at each step. Imports no torch."""

import math

from trainables.settings import Training


def learning_rate(settings: Training, step: int, epoch_steps: int) -> float:
    """Steps are counted from 1."""
    lr = settings.lr * min(1, step / max(1, settings.warmup))
    done, total = step - 1, settings.epochs * epoch_steps
    if settings.schedule == "cosine":
        lr *= (1 + math.cos(math.pi * done / total)) / 2
    if settings.schedule == "steps":
        lr *= settings.decay ** sum(done >= round(share * total) for share in settings.decay_at)
    return lr
