"""What each trial takes of a machine, and how many such trials fit."""

import math
from collections.abc import Mapping

from search_spaces.schema import Sweep
from trainables.data.dataset import Shape
from trainables.errors import InputError
from trainables.settings.cost import is_small

Needs = dict[str, float]  # CPU and GPU, of one trial


def needs_of(sweep: Sweep, shapes: Mapping[str, Shape], has: Mapping[str, float], may_grow: bool) -> dict[str, Needs]:
    """What each model's trials take. The default is a CPU and, if there are any, a GPU, or a quarter if small."""
    needs = {}
    for name, model in sweep.models.items():
        small = all(is_small(settings, shapes[name]) for settings in model.space.extremes())
        gpus = model.resources.gpus
        if gpus is None and has.get("GPU"):
            gpus = 0.25 if small else 1
        needs[name] = {"CPU": model.resources.cpus or 1, "GPU": gpus or 0}
        for kind, amount in needs[name].items():
            if not may_grow and amount > has.get(kind, 0):
                raise InputError(
                    f"resources.{kind.lower()}s asks for {amount:g} {kind}s for each trial of {name}, but this "
                    f"machine has {has.get(kind, 0):g}. Lower it or leave it out, or set RAY_ADDRESS to a cluster."
                )
    return needs


def fitting(needs: Needs, has: Mapping[str, float]) -> int:
    """How many such trials run at once."""
    return math.floor(min(has.get(kind, 0) / amount for kind, amount in needs.items() if amount))
