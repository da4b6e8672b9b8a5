"""Which types may stand at a dotted key of the settings."""

from collections.abc import Iterable
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin


def types_at(key: str, *sections: Any) -> list[Any]:
    """A part that names no field, such as a range's `values` or a place in a list, leaves the types as they are."""
    types = list(sections)
    for part in key.split("."):
        below = [get_args(kind)[1] for kind in types if get_origin(kind) is dict]
        keys = [kind.__dataclass_fields__ for kind in types if is_dataclass(kind)]
        types = list(_alternatives([*below, *(fields[part].type for fields in keys if part in fields)])) or types
    return types


def _alternatives(types: Iterable[Any]) -> Iterable[Any]:
    """A union stands for its members, and a list for `tuple` and the types of its items."""
    for kind in types:
        if get_origin(kind) in (Union, UnionType):
            yield from _alternatives(get_args(kind))
        elif get_origin(kind) is tuple:
            yield from (tuple, get_args(kind)[0])
        else:
            yield kind
