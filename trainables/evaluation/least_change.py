"""Finds counterfactuals: climbs a class's probability within ever larger balls, and takes back what was too much."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from trainables.data.batches import scaled
from trainables.errors import InputError
from trainables.evaluation.counterfactuals import SURE, Counterfactual
from trainables.methods.ascent import ascend
from trainables.networks import Predictor

RADII = (1, 2, 4, 8, 16, 32, 64)  # each is the root mean square of a change, in grey levels of 255
STEPS = 3  # in each ball
HALVINGS = 6  # in the search for how much of a change is needed
AT_ONCE = 4  # images. The gradient keeps the activations of all a method's draws


class NoGradient(InputError):
    """The model's output cannot be followed back to the pixels."""


def least_changes(
    log_probabilities: Callable[[Tensor], Tensor],
    net: Predictor,
    pixels: np.ndarray,
    labels: np.ndarray,
    probability: float = SURE,
    absent: bool = False,
) -> list[Counterfactual]:
    """For each image, the change that gives its class in `labels` that probability; or with `absent`, its absence.

    A changed image is judged as bytes, so that `predict` says the same of its file.
    """
    wanted = np.zeros((len(labels), *net.task.logit_shape), bool)  # the answers whose probabilities count
    net.task.of_classes(wanted)[np.arange(len(labels)), labels] = True
    if absent:
        wanted = wanted.any(axis=-1, keepdims=True) & ~wanted

    def height(answers: Tensor, images: Tensor) -> Tensor:
        return log_probabilities(images).masked_fill(~answers, -math.inf).flatten(1).logsumexp(dim=1)

    found = []
    for start in range(0, len(labels), AT_ONCE):
        batch = slice(start, start + AT_ONCE)
        original, answers = scaled(pixels[batch], net.device), torch.from_numpy(wanted[batch]).to(net.device)
        changed = _searched(height, answers, original, math.log(probability))
        with torch.no_grad():
            before, after = (height(answers, images).exp().cpu().numpy() for images in (original, _rounded(changed)))
        shown = (1 - before, 1 - after) if absent else (before, after)
        columns = (column.tolist() for column in (labels[batch], *shown, after >= probability))
        found += map(Counterfactual, pixels[batch], _bytes(changed).cpu().numpy(), *columns)
    return found


@torch.no_grad()
def _searched(height: Callable[[Tensor, Tensor], Tensor], answers: Tensor, original: Tensor, goal: float) -> Tensor:
    def is_short(images: Tensor) -> Tensor:
        return height(answers, _rounded(images)) < goal

    moved, short = original.clone(), is_short(original)
    for levels in RADII:
        if not short.any():
            break
        radius, climbed = levels / 127.5 * math.sqrt(original[0].numel()), partial(height, answers[short])
        moved[short] = ascend(
            climbed, original[short], steps=STEPS, length=radius / 3, radius=radius, start=moved[short]
        )
        if torch.equal(moved, original):
            raise NoGradient("A counterfactual follows the gradient of the model's output, and this model has none.")
        short = is_short(moved)

    too_little = original
    for _ in range(HALVINGS):
        middle = (too_little + moved) / 2
        is_too_little = (short | is_short(middle)).view(-1, 1, 1, 1)
        too_little, moved = middle.where(is_too_little, too_little), moved.where(is_too_little, middle)
    return moved


def _bytes(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().byte()


def _rounded(images: Tensor) -> Tensor:
    return scaled(_bytes(images), images.device)
