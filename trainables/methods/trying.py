"""Refuses, before any training, a user's loop or part of a JEM that is missing or of the wrong form."""

import torch
from torch import Tensor

from trainables.data.dataset import Shape
from trainables.errors import InputError
from trainables.methods.jem.losses import generative_loss
from trainables.methods.jem.sampler import new_sampler
from trainables.methods.jem.starts import new_start
from trainables.methods.loop import loop_of
from trainables.methods.randomness import seeded
from trainables.settings import Jem, Loop, Training
from trainables.settings.references import is_reference

CPU = torch.device("cpu")


def try_own_code(settings: Training, shape: Shape) -> None:
    """Each part is called once, on made-up images."""
    if isinstance(settings, Loop):
        loop_of(settings)
    if not isinstance(settings, Jem):
        return
    count = settings.chains // settings.accumulate
    for key, attempt in ("sgld.sampler", _moved), ("sgld.start", _started), ("generative_loss", _loss):
        if not is_reference(settings.at(key)):
            continue
        try:
            with seeded(CPU, 0):
                given = attempt(settings, torch.rand(count, *shape) * 2 - 1)
        except InputError:
            raise
        except Exception:  # it may need a GPU or real images. If not, its trial shows the line that fails
            continue
        wanted = () if attempt is _loss else (count, *shape)
        if not isinstance(given, Tensor) or (given.shape != wanted if wanted else given.numel() > 1):
            found = f"the shape {tuple(given.shape)}" if isinstance(given, Tensor) else f"a {type(given).__name__}"
            what = f"{count} images of the shape {shape}" if wanted else "one number, such as a mean"
            raise InputError(f"{key} is {settings.at(key)}, which gives {found}. It must give a tensor of {what}.")


def _moved(settings: Jem, images: Tensor) -> object:
    sampler = new_sampler(settings, images)
    sampler.begin()
    moved: object = sampler.move(_logp)
    return moved if isinstance(moved, Tensor) and moved.ndim > 1 else sampler.chains  # it may return a rate


def _started(settings: Jem, images: Tensor) -> object:
    start = new_start(settings, (images.shape[1], images.shape[2], images.shape[3]), CPU)
    start.fit(images)
    return start(len(images))


def _loss(settings: Jem, images: Tensor) -> object:
    loss = generative_loss(settings)(_logp(images.requires_grad_()), _logp(images / 2))
    return loss[0] if isinstance(loss, tuple) else loss


def _logp(images: Tensor) -> Tensor:
    return -images.flatten(1).square().mean(dim=1)
