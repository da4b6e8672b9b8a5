"""From tensors and JSON back into the live things."""

from collections import deque
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.errors import InputError, gist
from trainables.methods.keeping.kinds import ABSENT, SEQUENCES, Node, State, accessors, place


class Restoring:
    """One walk through a checkpoint's JSON, beside the live things."""

    def __init__(
        self, state: Mapping[str, Tensor], changes: dict[str, tuple[Any, Any]], device: torch.device, known: State
    ) -> None:
        self._state, self._changes, self._device = state, changes, device
        self._names = {place(tensor): name for name, tensor in known.items()}  # whose memory each live tensor is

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
        access = accessors(live)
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
        if fits and 0 not in live.stride() and self._names.setdefault(place(live), node["name"]) == node["name"]:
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
