"""Moves images uphill on a function of each, by steps of a given length. Nothing here waits for the device.

An attack, adversarial training and a counterfactual all do this. Lengths are L2 norms, for images in [-1, 1].
"""

from collections.abc import Callable

import torch
from torch import Tensor

Height = Callable[[Tensor], Tensor]  # from images to a value for each
Length = float | Tensor  # for all images, or (images,)


def ascend(
    height: Height,
    images: Tensor,
    *,
    steps: int,
    length: Length,
    radius: Length | None = None,
    start: Tensor | None = None,
) -> Tensor:
    """Steps along each image's gradient, from `start` if there is one. It stays within `radius` of `images`."""
    moved = (images if start is None else start).detach()
    for _ in range(steps):
        moved = stepped(moved, gradient_of(height, moved), length, images.detach(), radius)
    return moved


def stepped(images: Tensor, direction: Tensor, length: Length, centre: Tensor, radius: Length | None) -> Tensor:
    """One step, brought back into the ball about `centre` and into [-1, 1]."""
    moved = images + _for_each(length) * _unit(direction)
    if radius is not None:
        change = moved - centre
        moved = centre + change * (_for_each(radius) / _norms(change)).clamp(max=1)
    return moved.clamp(-1, 1)


def gradient_of(height: Height, images: Tensor) -> Tensor:
    """It leaves the weights' gradients alone. A function that autograd cannot follow has none."""
    with torch.enable_grad():
        x = images.detach().requires_grad_()
        total = height(x).sum()
        return torch.autograd.grad(total, x, materialize_grads=True)[0] if total.requires_grad else torch.zeros_like(x)


def _unit(direction: Tensor) -> Tensor:
    """The largest entry is brought to 1 first, or the squares of a saturated softmax's gradient would round to 0."""
    direction = direction / direction.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-37)
    return direction / _norms(direction)


def _norms(images: Tensor) -> Tensor:
    return torch.linalg.vector_norm(images, dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)


def _for_each(length: Length) -> Length:
    return length.view(-1, 1, 1, 1) if isinstance(length, Tensor) else length
