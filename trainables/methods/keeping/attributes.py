"""What a user's subclass has put on `self`, told apart from what jemsweep's own classes put there."""

import dis
from collections.abc import Iterable, Mapping
from inspect import isfunction, unwrap
from typing import Any

from torch import nn
from torch.optim import Optimizer


class OwnAttributes:
    """Gives any object a `state_dict` of those attributes, so that a `Keeper` can keep them."""

    def __init__(self, owner: object) -> None:
        self.owner = owner
        users = [kind for kind in type(owner).__mro__ if _is_users(kind)]
        self._built_in = _assigned(set(type(owner).__mro__) - set(users)) - _assigned(users)
        self._from_the_start = set(self.state_dict())

    def state_dict(self) -> dict[str, Any]:
        """A built-in optimiser is among them, since the user may have given it weights of their own."""
        owner, held = self.owner, vars(self.owner)
        if isinstance(owner, nn.Module):
            held = {name: held[name] for name in sorted(held.keys() - vars(nn.Module()))}
            held |= owner._parameters | owner._buffers | owner._modules
        return {name: one for name, one in held.items() if name not in self._built_in or isinstance(one, Optimizer)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        live = self.state_dict()
        for name in live.keys() - state.keys() - self._from_the_start:
            delattr(self.owner, name)
        for name, value in state.items():
            if name not in live or value is not live[name]:
                setattr(self.owner, name, value)


def own_attributes(parts: Mapping[str, object]) -> dict[str, OwnAttributes]:
    """Of a method's parts, by name. There are none if every part is built in."""
    has_own = any(_is_users(type(part)) for part in parts.values())
    return {name: OwnAttributes(part) for name, part in parts.items() if has_own}


def _is_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in ("trainables", "torch", "abc", "builtins")


def _assigned(kinds: Iterable[type]) -> set[str]:
    """The attributes to which the code of these classes assigns."""
    functions = [unwrap(one) for kind in kinds for one in vars(kind).values() if isfunction(one)]
    return {step.argval for one in functions for step in dis.get_instructions(one) if step.opname == "STORE_ATTR"}
