"""Finds counterfactuals: climbs a class's probability within a growing ball, and takes back what was too much."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from trainables.data.batches import scaled
from trainables.evaluation.counterfactuals import SURE, Counterfactual
from trainables.evaluation.gradients import NoGradient, following_gradients
from trainables.methods.ascent import ascend
from trainables.networks import Predictor

# Lengths are root mean squares of a change, in grey levels of 255.
SHORTEST_STEP, LARGEST_CHANGE = 1.0, 64.0
ALIGNED = 0.3  # the cosine between two steps above which the next is longer
MOST_STEPS = 100
HALVINGS = 6  # in the search for how much of a change is needed
AT_ONCE = 4  # images. The gradient keeps the activations of all a method's draws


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

    goal = math.log(probability)
    found: list[Counterfactual] = []
    for start in range(0, len(labels), AT_ONCE):
        batch = slice(start, start + AT_ONCE)
        original, answers = scaled(pixels[batch], net.device), torch.from_numpy(wanted[batch]).to(net.device)
        changed = _taken_back(partial(height, answers), original, _climbed(height, answers, original, goal), goal)
        with torch.no_grad():
            before, after = (height(answers, images).exp().cpu().numpy() for images in (original, _rounded(changed)))
        shown = (1 - before, 1 - after) if absent else (before, after)
        columns = (column.tolist() for column in (labels[batch], *shown, after >= probability))
        found += map(Counterfactual, pixels[batch], _bytes(changed).cpu().numpy(), *columns)
    return found


@torch.no_grad()
@following_gradients()
def _climbed(height: Callable[[Tensor, Tensor], Tensor], answers: Tensor, original: Tensor, goal: float) -> Tensor:
    """Steps are long while they keep their direction, and short on rough ground, as in a deep network.

    The ball grows by half of each step, so that the other half goes into a better change of the same size.
    """
    level = math.sqrt(original[0].numel()) / 127.5  # the L2 norm of one grey level in every pixel
    moved, last_step = original.clone(), torch.zeros_like(original).flatten(1)
    length = original.new_full((len(original),), SHORTEST_STEP)
    radius, going = torch.zeros_like(length), height(answers, original) < goal
    for _ in range(MOST_STEPS):
        if not going.any():
            break
        radius = (radius + length / 2).clamp(max=LARGEST_CHANGE)
        before, its_height = moved.clone(), partial(height, answers[going])
        moved[going] = ascend(
            its_height,
            original[going],
            steps=1,
            length=level * length[going],
            radius=level * radius[going],
            start=moved[going],
        )
        if torch.equal(moved, original):
            raise NoGradient("A counterfactual follows the gradient of the model's output, and this model has none.")
        step = (moved - before).flatten(1)
        is_aligned = torch.cosine_similarity(step, last_step) > ALIGNED
        length, last_step = (length * torch.where(is_aligned, 1.5, 0.7)).clamp(min=SHORTEST_STEP), step
        going[going.clone()] = (its_height(_rounded(moved[going])) < goal) & (radius[going] < LARGEST_CHANGE)
    return moved


@torch.no_grad()
def _taken_back(height: Callable[[Tensor], Tensor], original: Tensor, moved: Tensor, goal: float) -> Tensor:
    """The least share of each change that still reaches the goal, by bisection. All of one that does not."""
    too_little = original
    for _ in range(HALVINGS):
        middle = (too_little + moved) / 2
        is_short = (height(_rounded(middle)) < goal).view(-1, 1, 1, 1)
        too_little, moved = middle.where(is_short, too_little), moved.where(is_short, middle)
    return moved


def _bytes(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().byte()


def _rounded(images: Tensor) -> Tensor:
    return scaled(_bytes(images), images.device)
