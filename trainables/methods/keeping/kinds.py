"""The kinds of thing that can be kept, and how the state of each is reached."""

import random
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from inspect import isclass, ismodule, isroutine
from logging import Logger
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

State = dict[str, Tensor]
Things = Mapping[str, Any]  # by name
Node = Any  # of the JSON: a plain value, or a mapping whose `kind` is the name of a class

OWN = "own."  # the prefix of all that is kept here
INDEX = f"{OWN}(index)"  # the JSON, as bytes
PLAIN = (bool, int, float, str, type(None))
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
CONSTANTS = (torch.device, torch.dtype, np.dtype, PurePath, Logger, partial, range, slice, Enum)
ABSENT: Any = object()


def accessors(thing: Any) -> tuple[Callable[[], Any], Callable[[Any], object]] | None:
    """How an object's state is read, and how it is written."""
    if isinstance(thing, torch.Generator):
        return thing.get_state, lambda state: thing.set_state(state.cpu())
    if isinstance(thing, np.random.Generator):
        return lambda: thing.bit_generator.state, partial(setattr, thing.bit_generator, "state")
    if isinstance(thing, np.random.RandomState):
        return partial(thing.get_state, legacy=False), thing.set_state
    if isinstance(thing, random.Random):
        return thing.getstate, thing.setstate
    if isinstance(thing, Optimizer):
        return thing.state_dict, partial(_load_optimizer, thing)
    if has_state_dict(thing):
        return thing.state_dict, thing.load_state_dict
    is_python = type(thing).__new__ is object.__new__ or isinstance(thing, SimpleNamespace)
    if is_python and hasattr(thing, "__dict__"):  # which is then restored in place
        return partial(vars, thing), lambda state: None
    return None


def _load_optimizer(optimizer: Optimizer, state: dict[str, Any]) -> None:
    """torch would put copies in the place of its groups, and so cut off a rate from whoever else holds it."""
    groups = optimizer.param_groups
    optimizer.load_state_dict(state)
    for group, stored in zip(groups, state["param_groups"], strict=True):
        group |= stored | {"params": group["params"]}
    optimizer.param_groups = groups


def has_state_dict(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def is_ours(thing: Any) -> bool:
    return type(thing).__module__.startswith("trainables.")


def is_constant(value: Any) -> bool:
    """Whether it is code, or a fact such as a device or the settings."""
    if isinstance(value, CONSTANTS) or isroutine(value) or isclass(value) or ismodule(value):
        return True
    if not is_ours(value) or has_state_dict(value) or isinstance(value, tuple):
        return False
    return not any(isinstance(one, Tensor) for one in vars(value).values())


def place(tensor: Tensor) -> tuple[object, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
