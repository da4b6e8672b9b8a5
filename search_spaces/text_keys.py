"""The keys whose values are paths or names. They stay as they were typed, where YAML would read `01` as 1."""

import re

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from trainables.settings.parsing import dotted

TEXT = re.compile(
    r"name|code|description|notify|tracking\.(experiment|alias)|search\.fold_by"
    r"|(data|(ood|tests)\.[^.]+)(\.(path|images|classes|groups|exclude|patient_pattern|columns\.[^.]+|labels\..+))?"
    r"|models\.[^.]+\.(init|start_from|(try\.)?network(\.values)?\.path(\.values)?)"
)
TEXT_OR_FLAG = re.compile(
    r"(tracking\.)?tags\..+|tracking\.register|models\.[^.]+\.network(\.values)?\.pretrained(\.values)?"
)
FREE_TEXT = re.compile(r"description|.*\.patient_pattern")  # in which brackets are common, and are no list

TAG = "tag:yaml.org,2002:"
NUMBERS = (f"{TAG}int", f"{TAG}float", f"{TAG}timestamp")


def is_plain_text(key: str, typed: str) -> bool:
    """Whether an override's value is taken letter for letter. Null, a list, a mapping or quotes make it YAML."""
    if re.fullmatch(r"""('.*'|".*"|null|~)?""", typed, re.IGNORECASE):
        return False
    if re.fullmatch(r"\[.*\]|\{.*\}", typed, re.DOTALL):
        return bool(FREE_TEXT.fullmatch(key))
    if TEXT_OR_FLAG.fullmatch(key):
        return typed.lower() not in ("true", "false")
    return bool(TEXT.fullmatch(key))


def with_text_kept(node: Node, key: str) -> Node:
    """The YAML node that stands at this dotted key, with its paths, names and mapping keys marked as text."""
    if isinstance(node, SequenceNode):
        node.value = [with_text_kept(item, key) for item in node.value]
    elif isinstance(node, MappingNode):
        node.value = [(_as_text(name, NUMBERS), with_text_kept(item, _below(key, name))) for name, item in node.value]
    elif TEXT.fullmatch(key):
        return _as_text(node, (*NUMBERS, f"{TAG}bool"))
    elif TEXT_OR_FLAG.fullmatch(key):
        return _as_text(node, NUMBERS)
    return node


def _below(key: str, name: Node) -> str:
    """What `<<` merges in stands at the key of the mapping that takes it."""
    return dotted(key, name.value) if isinstance(name, ScalarNode) and name.tag != f"{TAG}merge" else key


def _as_text(node: Node, tags: tuple[str, ...]) -> Node:
    """A new node, since an alias may use the old one as a number elsewhere."""
    if isinstance(node, ScalarNode) and node.tag in tags:
        return ScalarNode(f"{TAG}str", node.value, node.start_mark, node.end_mark)
    return node
