"""Some of a user's networks cannot be explained, since a part runs under `no_grad` or leaves torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from trainables.errors import InputError, gist


class NoGradient(InputError):
    """The model's output cannot be followed back to the pixels."""


@contextmanager
def following_gradients() -> Iterator[None]:
    """Autograd has no error of its own for that."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except RuntimeError as error:
        raise NoGradient(f"The gradient of this model's output cannot be followed: {gist(error)}") from error
