"""Keeps a user's own objects in a checkpoint: their tensors as tensors, and all else as JSON. Nothing is pickled.

They are restored into the live objects. Those may have been made under other settings, such as a rescue's lower rate.
So a checkpoint also holds the first value of each number, and one that now begins otherwise follows the new settings.
"""

import json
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
from torch import Tensor, nn
from torch.optim import Optimizer

from trainables.errors import InputError, gist
from trainables.seeds import derive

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


class Keeper:
    """Packs things into a checkpoint, and restores them from one."""

    def __init__(self, settings: object, device: torch.device) -> None:
        self.settings = derive(repr(settings))
        self.device = device
        self.first: dict[str, Any] = {}  # each number as it was made, by its path

    def note(self, things: Things) -> None:
        """Call it while they are new."""
        if things:
            packing = _Packing(things, self.device)
            self.first = packing.rates | packing.numbers | self.first

    def pack(self, things: Things, known: State | None = None) -> State:
        """A tensor that the checkpoint already holds among the `known` ones is not stored again."""
        if not things:
            return {}
        packing = _Packing(things, self.device, known)
        first = packing.rates | self.first
        index = {"things": packing.nodes, "objects": [*packing.objects], "settings": self.settings, "first": first}
        return packing.tensors | {INDEX: torch.frombuffer(bytearray(json.dumps(index), "utf-8"), dtype=torch.uint8)}

    def restore(self, things: Things, state: Mapping[str, Tensor], known: State | None = None) -> None:
        """In place. A thing that the checkpoint lacks stays as it is."""
        if not things or INDEX not in state:
            return
        index, changes = _index(state), {}
        if index["settings"] != self.settings:
            then, now = index["first"], _Packing(things, self.device).rates | self.first
            changes = {path: (then[path], now[path]) for path in then.keys() & now.keys() if then[path] != now[path]}
        restoring = _Restoring(state, changes, self.device, known or {})
        for name, live in things.items():
            restored = restoring.restored(live, index["things"][name], name) if name in index["things"] else live
            if isinstance(live, Tensor) and restored is not live:  # it has grown
                live.data = restored

    def objects(self, things: Things) -> dict[str, Any]:
        """Those among the things that only the user's code can make, each by its path and its class."""
        return _Packing(things, self.device).objects

    def lacking(self, things: Things, state: Mapping[str, Tensor]) -> list[str]:
        """The checkpoint's objects that do not exist yet."""
        live = self.objects(things)
        return [name for name in _index(state)["objects"] if name not in live] if things and INDEX in state else []


class _Packing:
    """One walk through the things, which parts their tensors from the rest."""

    def __init__(self, things: Things, device: torch.device, known: State | None = None) -> None:
        self.tensors: State = {}
        self.numbers: dict[str, Any] = {}  # plain values, and tensors of one element
        self.rates: dict[str, float] = {}  # with which each optimiser was made, however late that was
        self.objects: dict[str, Any] = {}
        self._device = device
        self._names = {_place(tensor): name for name, tensor in (known or {}).items()}
        self._open = {id(getattr(thing, "owner", thing)) for thing in things.values() if _is_ours(thing)}
        self.nodes = {name: self._whole(thing, name) for name, thing in things.items()}

    def _node(self, value: Any, path: str) -> Node:
        return {"kind": "constant"} if id(value) in self._open else self._whole(value, path)

    def _whole(self, value: Any, path: str) -> Node:
        if _is_constant(value):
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
        if isinstance(value, (*SEQUENCES.values(), dict)) and not _has_state_dict(value):
            return self._items(value, path)
        access = _access(value)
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
        if _place(tensor) not in self._names:
            name = OWN + path
            while name in self.tensors:
                name += "'"
            self._names[_place(tensor)], self.tensors[name] = name, tensor.detach()
        if tensor.numel() == 1 and tensor.is_floating_point():
            self.numbers[path] = tensor.item()
        return {
            "kind": "Parameter" if isinstance(tensor, nn.Parameter) else "Tensor",
            "name": self._names[_place(tensor)],
            "order": tensor.dim_order(),  # a fused optimiser needs its moments laid out as their weights are
            "learns": tensor.requires_grad and tensor.is_leaf,
            "on_device": tensor.device.type == self._device.type,
        }


class _Restoring:
    """One walk through a checkpoint's JSON, beside the live things."""

    def __init__(
        self, state: Mapping[str, Tensor], changes: dict[str, tuple[Any, Any]], device: torch.device, known: State
    ) -> None:
        self._state, self._changes, self._device = state, changes, device
        self._names = {_place(tensor): name for name, tensor in known.items()}  # whose memory each live tensor is

    def restored(self, live: Any, node: Node, path: str) -> Any:
        """`live` itself, wherever that can take the stored value, or if that is an object which does not exist yet."""
        if not isinstance(node, dict):
            value = self._as_now_set(node, path)
            return type(live)(value) if isinstance(live, np.number) and type(value) is type(live.item()) else value
        if node["kind"] == "constant":
            return type(live)[node["member"]] if isinstance(live, Enum) and "member" in node else live
        if node["kind"] == "ndarray":
            array = self._state[node["name"]].numpy().copy()
            if not (isinstance(live, np.ndarray) and live.shape == array.shape and live.flags.writeable):
                return array
            live[...] = array
            return live
        if "name" in node:
            return self._tensor(live, node, path)
        alike = live if type(live).__name__ == node["kind"] else ABSENT
        restored = self._object(alike, node, path) if "state" in node else self._container(alike, node, path)
        return live if restored is ABSENT else restored

    def _object(self, live: Any, node: Node, path: str) -> Any:
        access = _access(live)
        if access:
            get, put = access
            state = self.restored(get(), node["state"], path)
            try:
                put(state)
            except (RuntimeError, ValueError, KeyError) as error:
                raise InputError(f"{path} is no longer made as it was at its checkpoint: {gist(error)}") from error
        return live

    def _container(self, live: Any, node: Node, path: str) -> Any:
        kind = node["kind"]
        if "keys" in node and (live is not ABSENT or kind in ("dict", "OrderedDict")):
            live = {} if live is ABSENT else live
            keys = [self.restored(ABSENT, key, "") for key in node["keys"]]
            pairs = zip(keys, node["items"], strict=True)
            found = {key: self.restored(live.get(key, ABSENT), item, f"{path}.{key}") for key, item in pairs}
            live.clear()
            for key, value in found.items():
                if value is not ABSENT:
                    live[key] = value
            return live
        if live is ABSENT and kind not in SEQUENCES:
            return ABSENT
        olds = dict(enumerate(() if live is ABSENT else live.values() if isinstance(live, dict) else live))
        items = [self.restored(olds.get(n, ABSENT), item, f"{path}.{n}") for n, item in enumerate(node["items"])]
        items = [item for item in items if item is not ABSENT]
        if isinstance(live, dict):  # whose keys are weights or modules, which are known by their order
            live.update(zip(list(live), items, strict=False))
        elif isinstance(live, list | deque | set):
            live.clear()
            live.update(items) if isinstance(live, set) else live.extend(items)
        elif kind in SEQUENCES:
            return deque(items, node["maxlen"]) if kind == "deque" else SEQUENCES[kind](items)
        else:
            return getattr(live, "_make", type(live))(items)
        return live

    @torch.no_grad()
    def _tensor(self, live: Any, node: Node, path: str) -> Tensor:
        stored = self._state[node["name"]]
        if stored.numel() == 1 and path in self._changes:
            value = stored.item()
            if value == self._changes[path][0] or path.endswith("lr"):
                stored = torch.full_like(stored, self._as_now_set(value, path))
        fits = isinstance(live, Tensor) and (live.shape, live.dtype) == (stored.shape, stored.dtype)
        if fits and 0 not in live.stride() and self._names.setdefault(_place(live), node["name"]) == node["name"]:
            return live.copy_(stored)
        device = self._device if node["on_device"] else "cpu"
        new = torch.empty_permuted(stored.shape, node["order"], dtype=stored.dtype, device=device).copy_(stored)
        return nn.Parameter(new, node["learns"]) if node["kind"] == "Parameter" else new.requires_grad_(node["learns"])

    def _as_now_set(self, value: Any, path: str) -> Any:
        """A number that training left alone takes its new setting. A rate that has decayed keeps its share of that."""
        change = self._changes.get(path)
        if path.endswith(".lr"):  # a warm-up begins at 0, whatever the rate
            change = self._changes.get(path.removesuffix("lr") + "initial_lr", change)
        if not change:
            return value
        then, now = change
        if value == then:
            return now
        return value * now / then if then and all(isinstance(one, float) for one in (value, then, now)) else value


def _access(thing: Any) -> tuple[Callable[[], Any], Callable[[Any], object]] | None:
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
    if _has_state_dict(thing):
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


def _has_state_dict(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _is_ours(thing: Any) -> bool:
    return type(thing).__module__.startswith("trainables.")


def _is_constant(value: Any) -> bool:
    """Whether it is code, or a fact such as a device or the settings."""
    if isinstance(value, CONSTANTS) or isroutine(value) or isclass(value) or ismodule(value):
        return True
    if not _is_ours(value) or _has_state_dict(value) or isinstance(value, tuple):
        return False
    return not any(isinstance(one, Tensor) for one in vars(value).values())


def _place(tensor: Tensor) -> tuple[object, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _index(state: Mapping[str, Tensor]) -> dict[str, Any]:
    return json.loads(state[INDEX].numpy().tobytes())
