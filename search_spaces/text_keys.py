"""Keeps the values of keys that take text as they were typed, where YAML would read `01` as 1."""

import re
from types import NoneType
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from search_spaces.sections import PerModel, SweepFile
from trainables.settings import METHODS, OwnMethod
from trainables.settings.base import PathText
from trainables.settings.key_types import types_at
from trainables.settings.parsing import dotted
from trainables.settings.sources import Data, External, Ood, Unlabelled

TEXT = {str, PathText, Data, Ood, External, Unlabelled}  # a path may stand for a whole set of images
TAG = "tag:yaml.org,2002:"
NOT_TEXT = {f"{TAG}{name}" for name in ("int", "float", "timestamp", "bool")}


def types_of(key: str) -> set[Any]:
    """The types that may stand at this dotted key of a sweep file."""
    if key.startswith("models."):
        return set(types_at(".".join(key.split(".")[2:]), PerModel, OwnMethod, *METHODS.values()))
    return set(types_at(key, SweepFile))


def is_plain_text(key: str, typed: str) -> bool:
    """Whether an override's value is taken letter for letter. Null, a list, a mapping or quotes make it YAML."""
    types = types_of(key)
    if re.fullmatch(r"""('.*'|".*"|null|~)?""", typed, re.IGNORECASE):
        return False
    if re.fullmatch(r"\[.*\]|\{.*\}", typed, re.DOTALL):  # text only where it can be no list, section or range
        return types == {str, NoneType} and not key.startswith("models.")
    return bool(types & TEXT) and not (bool in types and typed.lower() in ("true", "false"))


def with_text_kept(node: Node, key: str) -> Node:
    """The YAML node that stands at this dotted key, with its text and its mappings' keys marked as text."""
    if isinstance(node, SequenceNode):
        node.value = [with_text_kept(item, key) for item in node.value]
    elif isinstance(node, MappingNode):
        node.value = [(_as_text(name), with_text_kept(item, _below(key, name))) for name, item in node.value]
    elif types_of(key) & TEXT and not (bool in types_of(key) and node.tag == f"{TAG}bool"):
        return _as_text(node)
    return node


def _below(key: str, name: Node) -> str:
    """What `<<` merges in stands at the key of the mapping that takes it."""
    return dotted(key, name.value) if isinstance(name, ScalarNode) and name.tag != f"{TAG}merge" else key


def _as_text(node: Node) -> Node:
    """A new node, since an alias may use the old one as a number elsewhere."""
    if isinstance(node, ScalarNode) and node.tag in NOT_TEXT:
        return ScalarNode(f"{TAG}str", node.value, node.start_mark, node.end_mark)
    return node
