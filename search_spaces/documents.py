"""Sweep files as plain data: reading YAML within limits, and reaching into it by dotted keys."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from search_spaces.text_keys import with_text_kept
from trainables.errors import InputError, gist

Document = dict[str, Any]

MAX_BYTES = 128 * 2**10
MAX_DEPTH = 24
MAX_VALUES = 50_000  # with aliases written out
MAX_TEXT_BYTES = 2**20  # of all keys and values, with aliases written out


def read_document(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES >> 10} KiB, which is the limit for a sweep file.")
    try:
        document = parse_yaml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(document, dict):
        raise InputError("a sweep file must be a mapping with the keys `data` and `models`.")
    return document


def as_document(mapping: Mapping[str, Any]) -> Document:
    """A sweep that was built in Python, as a file of it would be read. So it has the same limits."""
    try:
        text = json.dumps(mapping, default=_for_json, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it holds what a sweep file could not: {gist(error)}.") from None
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"written out it is over {MAX_TEXT_BYTES >> 20} MiB, which is the limit.")
    return parse_yaml(text)


def _for_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"a value of the type {type(value).__name__}")


def parse_yaml(text: str, key: str = "") -> Any:
    """`key` is the dotted key at which the text stands, if it is not a whole file."""
    try:
        root = _yaml().compose(text)
        if root is None:
            return None
        _check_extent(root)
        value = _yaml().constructor.construct_document(with_text_kept(root, key))
        return json.loads(json.dumps(value, default=str))  # only what JSON has: a date becomes text
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = f"it is nested more than {MAX_DEPTH} deep" if "depth" in str(error.problem) else error.problem
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(problem) else ""
        if "\N{NO-BREAK SPACE}" in text:
            hint += " It holds no-break spaces, as text from a web page may: make them plain ones."
        raise InputError(f"{line}{str(problem)[:200]}.{hint}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"it is not YAML: {gist(error)}.") from None


def to_yaml(document: Document) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 120
    yaml.dump(document, text)
    return text.getvalue()


def with_values(document: Mapping[str, Any], values: Mapping[str, Any]) -> Document:
    """A copy, with these values at dotted keys."""
    copy = deepcopy(dict(document))
    for key, value in values.items():
        *above, name = key.split(".")
        section = copy
        for depth, part in enumerate(above, 1):
            if section.get(part) is None:
                section[part] = {}
            section = section[part]
            if not isinstance(section, dict):
                raise InputError(
                    f"{key} cannot be set, since {'.'.join(above[:depth])} is {section!r}. Set that whole."
                )
        section[name] = deepcopy(value)
    return copy


def flattened(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_range(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value.keys() & {"values", "min", "max", "log"})


def reaches(keys: Iterable[str], section: str) -> bool:
    """Whether one of these dotted keys is that key, or lies inside it."""
    return any(f"{key}.".startswith(f"{section}.") for key in keys)


def same(one: Any, other: Any) -> bool:
    """To Python `true` is 1, but `network.frozen` means another thing by each."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    return yaml


def _check_extent(root: Any) -> None:
    """A few lines of aliases can stand for billions of values, for gigabytes of text, or for themselves."""
    pending = [(root, 0)]
    values = text_bytes = 0
    while pending:
        node, depth = pending.pop()
        if isinstance(node, MappingNode):
            pending += [(part, depth + 1) for pair in node.value for part in pair]
            values += len(node.value)
        elif isinstance(node, SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
            values += len(node.value)
        else:
            text_bytes += len(node.value.encode(errors="replace"))
        if depth > MAX_DEPTH:
            raise InputError(f"it is nested more than {MAX_DEPTH} deep.")
        if values > MAX_VALUES:
            raise InputError(f"it holds more than {MAX_VALUES:,} values, which is the limit.")
        if text_bytes > MAX_TEXT_BYTES:
            raise InputError(f"with its aliases written out it is over {MAX_TEXT_BYTES >> 20} MiB, which is the limit.")
