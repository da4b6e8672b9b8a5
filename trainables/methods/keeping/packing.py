"""From live things to tensors and JSON."""

from collections import deque
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from trainables.errors import InputError
from trainables.methods.keeping.kinds import (
    GENERATORS,
    OWN,
    PLAIN,
    SEQUENCES,
    Node,
    State,
    Things,
    accessors,
    has_state_dict,
    is_constant,
    is_ours,
    place,
)


class Packing:
    """One walk through the things, which parts their tensors from the rest."""

    def __init__(self, things: Things, device: torch.device, known: State | None = None) -> None:
        self.tensors: State = {}
        self.numbers: dict[str, Any] = {}  # plain values, and tensors of one element
        self.rates: dict[str, float] = {}  # with which each optimiser was made, however late that was
        self.objects: dict[str, Any] = {}
        self._device = device
        self._names = {place(tensor): name for name, tensor in (known or {}).items()}
        self._open = {id(getattr(thing, "owner", thing)) for thing in things.values() if is_ours(thing)}
        self.nodes = {name: self._whole(thing, name) for name, thing in things.items()}

    def _node(self, value: Any, path: str) -> Node:
        return {"kind": "constant"} if id(value) in self._open else self._whole(value, path)

    def _whole(self, value: Any, path: str) -> Node:
        if is_constant(value):
            return {"kind": "constant"} | ({"member": value.name} if isinstance(value, Enum) else {})
        if isinstance(value, PLAIN) or (isinstance(value, np.generic) and isinstance(value.item(), PLAIN)):
            self.numbers[path] = value.item() if isinstance(value, np.generic) else value
            return self.numbers[path]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return self._tensor(torch.from_numpy(value.copy()), path) | {"kind": "ndarray"}
        if isinstance(value, Tensor) and not value.is_sparse:
            return self._tensor(value, path)
        outer, self._open = self._open, self._open | {id(value)}  # a way back to it is no more state
        node = {"kind": type(value).__name__} | self._contents(value, path)
        self._open = outer
        return node

    def _contents(self, value: Any, path: str) -> Node:
        if isinstance(value, (*SEQUENCES.values(), dict)) and not has_state_dict(value):
            return self._items(value, path)
        access = accessors(value)
        if not access:
            raise InputError(
                f"{path} is a {type(value).__name__}, which a checkpoint cannot hold. Keep tensors, numbers, arrays, "
                "lists and dictionaries, or objects with state_dict and load_state_dict, and put all else elsewhere."
            )
        self.objects[f"{path} ({type(value).__name__})"] = value
        if isinstance(value, Optimizer) and isinstance(value.defaults.get("lr"), float):
            groups = range(len(value.param_groups))
            self.rates |= {f"{path}.param_groups.{group}.lr": value.defaults["lr"] for group in groups}
        numbers = dict(self.numbers) if isinstance(value, GENERATORS) else self.numbers  # its state is no setting
        node = {"state": self._node(access[0](), path)}
        self.numbers = numbers
        return node

    def _items(self, value: Any, path: str) -> Node:
        node: Node = {"maxlen": value.maxlen} if isinstance(value, deque) else {}
        labels: Any = range(len(value))
        if isinstance(value, dict) and not any(isinstance(key, Tensor | nn.Module) for key in value):
            node["keys"], labels = [self._whole(key, f"{path}.(key)") for key in value], value
            self.numbers.pop(f"{path}.(key)", None)
        is_usual = type(value).__name__ in SEQUENCES or (type(value).__name__ in ("dict", "OrderedDict") and node)
        if not is_usual:
            self.objects[f"{path} ({type(value).__name__})"] = value
        items = zip(labels, value.values() if isinstance(value, dict) else value, strict=True)
        return node | {"items": [self._node(item, f"{path}.{label}") for label, item in items]}

    def _tensor(self, tensor: Tensor, path: str) -> Node:
        if place(tensor) not in self._names:
            name = OWN + path
            while name in self.tensors:
                name += "'"
            self._names[place(tensor)], self.tensors[name] = name, tensor.detach()
        if tensor.numel() == 1 and tensor.is_floating_point():
            self.numbers[path] = tensor.item()
        return {
            "kind": "Parameter" if isinstance(tensor, nn.Parameter) else "Tensor",
            "name": self._names[place(tensor)],
            "order": tensor.dim_order(),  # a fused optimiser needs its moments laid out as their weights are
            "learns": tensor.requires_grad and tensor.is_leaf,
            "on_device": tensor.device.type == self._device.type,
        }
