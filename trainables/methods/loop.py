"""How the model of a user's whole loop is built, and predicts. Its steps are the loop's own."""

from functools import cache
from inspect import signature
from typing import Any

from torch import Tensor

from trainables.data.dataset import Shape
from trainables.errors import InputError
from trainables.methods.base import Method
from trainables.networks.whole import OwnModel
from trainables.settings import Loop
from trainables.settings.references import imported
from trainables.tasks import Task


class LoopMethod(Method):
    """Only its class is ever used."""

    first_draw_is_plain = True

    @classmethod
    def network(cls, settings: Loop, shape: Shape, task: Task) -> OwnModel:
        return OwnModel(settings.network, shape, task)

    @classmethod
    def generate(cls, settings: Loop, *_: Any, **__: Any) -> Tensor:
        raise InputError(f"jemsweep cannot draw images from this model, since its sampler is part of {settings.loop}.")


@cache
def loop_method(own_score: str) -> type[Method]:
    return type("LoopMethod", (LoopMethod,), {"own_score": own_score})


def loop_of(settings: Loop) -> Any:
    train = imported(settings.loop)
    try:
        signature(train).bind("model", "trial")
    except (TypeError, ValueError):
        raise InputError(f"The loop {settings.loop} must be a function that takes the model and the trial.") from None
    return train
