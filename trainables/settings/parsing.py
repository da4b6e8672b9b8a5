"""Turns plain data into settings and records, or says which key is wrong and how to mend it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from trainables.errors import InputError, JemsweepError, gist, suggestion
from trainables.settings import METHODS, Jem, Loop, Network, OwnMethod, Training
from trainables.settings.key_types import types_at
from trainables.settings.loop import LEFT_TO_THE_LOOP
from trainables.settings.references import is_reference

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parse(kind: type[T], raw: Any, where: str = "") -> T:
    """`where` is the dotted key at which `raw` stands."""
    try:
        return _adapter(kind).validate_python(raw)
    except ValidationError as error:
        # Of a union's complaints the deepest is the most telling; a misspelt key explains a missing one.
        worst = max(error.errors(), key=lambda e: (e["type"] == "unexpected_keyword_argument", len(e["loc"])))
        raise InputError(_explain(kind, raw, worst, where)) from None


def method_settings(raw: Mapping[str, Any], where: str = "") -> type[Training]:
    method = raw.get("method")
    if "loop" in raw or method == Loop.method or (method is None and "model" in raw):
        _check_loop(raw, where)
        return Loop
    if is_reference(method):
        return Jem if OwnMethod.has_jem_keys(raw) else OwnMethod
    if not isinstance(method, str) or method not in METHODS:
        problem = "is missing." if method is None else f"cannot be {method!r}."
        raise InputError(f"{dotted(where, 'method')} {problem} {suggestion(str(method), METHODS)}")
    return METHODS[method]


def _check_loop(raw: Mapping[str, Any], where: str) -> None:
    if raw.get("method", Loop.method) != Loop.method:
        raise InputError(f"{dotted(where, 'loop')} stands in the place of `method`. Remove one of the two.")
    for key in LEFT_TO_THE_LOOP:
        if key in raw:
            raise InputError(f"{dotted(where, key)} does not apply to a loop. If yours reads it, put it under options.")


def parse_training(raw: Mapping[str, Any], where: str = "") -> Training:
    if isinstance(raw.get("network"), str):
        raw = {**raw, "network": Network.long_form(raw["network"])}
    return parse(method_settings(raw, where), raw, where)


def to_json(record: Any, indent: int | None = 1) -> bytes:
    """It is several times quicker with no `indent`."""
    return json.dumps(record, indent=indent, default=_fields_of).encode()


def _fields_of(record: Any) -> dict[str, Any]:
    """Unlike `asdict`, it copies nothing."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def from_json(kind: type[T], stored: bytes, source: object, migrate: Callable[[Any], None] | None = None) -> T:
    """A stored record, whose JSON `migrate` brings up to date. One of a newer format than its class is refused."""
    try:
        raw = json.loads(stored)
        if hasattr(kind, "format") and raw["format"] > kind.format:  # type: ignore[attr-defined]
            raise InputError(f"{source} has format {raw['format']}, which is newer than this jemsweep. Upgrade it.")
        if migrate:
            migrate(raw)
        return _adapter(kind).validate_python(raw)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise JemsweepError(f"{source} is damaged: {gist(error)}") from None


def dotted(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


def _explain(kind: Any, raw: Any, error: Any, where: str) -> str:
    path: list[str | int] = []
    for part in error["loc"]:  # which also holds the names of a union's members
        if (isinstance(raw, Mapping) and part in raw) or (isinstance(raw, list | tuple) and isinstance(part, int)):
            path.append(part)
            raw = raw[part] if isinstance(raw, Mapping) or part < len(raw) else None
    key = dotted(where, *path)
    if error["type"] == "unexpected_keyword_argument":
        section = next(filter(is_dataclass, types_at(dotted(*path[:-1]), kind)), kind)
        return f"{key} is not a known key. {_nearest_key(section, str(path[-1]))}"
    if error["type"] == "missing":
        return f"{dotted(key, error['loc'][-1])} is missing."
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
        return f"{key}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"
    message = "should be a mapping of keys to values" if error["type"].startswith("dataclass") else error["msg"]
    hint = ""
    if isinstance(raw, list) and error["type"] in ("int_type", "float_type"):
        hint = f" To search over them, write {{values: {raw}}}."
    return f"{key} {message.removeprefix('Input ')}, not {repr(error['input'])[:80]}.{hint}"


def _nearest_key(section: Any, key: str) -> str:
    names = [field.name for field in fields(section)]
    having = [name for name in names if key in getattr(types_at(name, section)[0], "__dataclass_fields__", ())]
    if having:
        return f"Did you mean {key!r} under {' or '.join(map(repr, having))}?"
    return suggestion(key, names)
