"""Packs things into a checkpoint, and restores them into the live ones.

Those may have been made under other settings, such as a rescue's lower rate. So a checkpoint also holds the first value
of each number, and one that now begins otherwise follows the new settings.
"""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from trainables.methods.keeping.kinds import INDEX, State, Things
from trainables.methods.keeping.packing import Packing
from trainables.methods.keeping.restoring import Restoring
from trainables.seeds import derive


class Keeper:
    """Serves one method, or one call of a loop."""

    def __init__(self, settings: object, device: torch.device) -> None:
        self.settings = derive(repr(settings))
        self.device = device
        self.first: dict[str, Any] = {}  # each number as it was made, by its path

    def note(self, things: Things) -> None:
        """Call it while they are new."""
        if things:
            packing = Packing(things, self.device)
            self.first = packing.rates | packing.numbers | self.first

    def pack(self, things: Things, known: State | None = None) -> State:
        """A tensor that the checkpoint already holds among the `known` ones is not stored again."""
        if not things:
            return {}
        packing = Packing(things, self.device, known)
        first = packing.rates | self.first
        index = {"things": packing.nodes, "objects": [*packing.objects], "settings": self.settings, "first": first}
        return packing.tensors | {INDEX: torch.frombuffer(bytearray(json.dumps(index), "utf-8"), dtype=torch.uint8)}

    def restore(self, things: Things, state: Mapping[str, Tensor], known: State | None = None) -> None:
        """In place. A thing that the checkpoint lacks stays as it is."""
        if not things or INDEX not in state:
            return
        index, changes = _index(state), {}
        if index["settings"] != self.settings:
            then, now = index["first"], Packing(things, self.device).rates | self.first
            changes = {path: (then[path], now[path]) for path in then.keys() & now.keys() if then[path] != now[path]}
        restoring = Restoring(state, changes, self.device, known or {})
        for name, live in things.items():
            restored = restoring.restored(live, index["things"][name], name) if name in index["things"] else live
            if isinstance(live, Tensor) and restored is not live:  # it has grown
                live.data = restored

    def objects(self, things: Things) -> dict[str, Any]:
        """Those among the things that only the user's code can make, each by its path and its class."""
        return Packing(things, self.device).objects

    def lacking(self, things: Things, state: Mapping[str, Tensor]) -> list[str]:
        """The checkpoint's objects that do not exist yet."""
        live = self.objects(things)
        return [name for name in _index(state)["objects"] if name not in live] if things and INDEX in state else []


def _index(state: Mapping[str, Tensor]) -> dict[str, Any]:
    return json.loads(state[INDEX].numpy().tobytes())
