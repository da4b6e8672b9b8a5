"""The JSON Schema of a sweep file, for editors. The manual's tables of keys are made from it too."""

import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from inspect import getsource
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from search_spaces.durations import Duration
from search_spaces.ranges import NEVER_SEARCHED, TRY
from search_spaces.sections import PerModel, SweepFile
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import METHODS, Loop, OwnMethod, Settings
from trainables.settings.base import PathText
from trainables.settings.references import REFERENCE
from trainables.settings.sources import Data, External, Ood, Unlabelled

Schema = dict[str, Any]

TEXT = ["string", "number", "boolean"]  # a class may be called 1, or true
TYPES = {bool: "boolean", int: "integer", float: "number", NoneType: "null", str: TEXT, PathText: TEXT}
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
SHORT_FORMS = {"network": str, "guard": bool, "halving": bool, "groups": str}  # what these keys take besides
COMMENTED_FIELD = re.compile(r"^(?:    # (?P<above>.*)\n)?    (?P<name>\w+): .*?(?:  # (?P<beside>.*))?$", re.MULTILINE)


def json_schema() -> Schema:
    sweep = _section(SweepFile)
    keys = sweep["properties"]
    keys["models"]["anyOf"] = [{"type": "object", "additionalProperties": {"anyOf": [_model(), {"type": "null"}]}}]
    for key in keys.keys() - {"data", "models"}:
        keys[key]["anyOf"].append({"type": "null"})
    return {"$schema": "http://json-schema.org/draft-07/schema#", **sweep, "required": ["data", "models"]}


def _model() -> Schema:
    """It has the keys of all methods, and a rule for each method that allows only its own."""
    tries = _value(tuple[dict[str, Any], ...] | dict[str, Any] | None, {})
    shared = _section(PerModel)["properties"] | {TRY: tries | {"description": "Settings to run first; up to 100 sets"}}
    recipe = _value(Literal[(*RECIPES, None)], {}, searched=True) | {"description": "Defaults for its other keys"}
    meanings = _value(dict[str, dict[str, Any]], {}) | {"description": "What each searched recipe sets, by its name"}
    of_recipes = {"recipe": recipe, "recipes": meanings}
    keys: Schema = dict(of_recipes)
    rules: list[Schema] = []
    for name, kind in (*METHODS.items(), (None, OwnMethod), (Loop.method, Loop)):
        settings = _section(kind, searched=True)["properties"]
        keys |= {key: schema for key, schema in settings.items() if key not in keys}
        method = {"const": name} if name else {"type": "string", "pattern": f"^{REFERENCE}$"}
        of_jem = [*of_recipes, *METHODS["jem"].__dataclass_fields__] if name in ("jem", None) else []
        allowed = list(dict.fromkeys([*shared, *settings, *of_jem]))
        condition = {"properties": {"method": method}, "required": ["loop" if kind is Loop else "method"]}
        rules.append({"if": condition, "then": {"propertyNames": {"enum": allowed}}})
    keys["method"]["anyOf"] = [rule["if"]["properties"]["method"] for rule in rules]
    del keys["method"]["default"]  # which is only the first method's
    either = [{"required": ["method"]}, {"required": ["model", "loop"]}]
    return _object(keys | shared) | {"anyOf": either, "allOf": rules}


def _section(kind: Any, searched: bool = False) -> Schema:
    source = "".join(getsource(base) for base in reversed(kind.__mro__) if issubclass(base, Settings))
    meanings = {name: above or beside for above, name, beside in COMMENTED_FIELD.findall(source) if above or beside}
    keys = {}
    for field in fields(kind):
        bounds = {BOUNDS[name]: bound for name, bound in field.metadata.get("bounds", {}).items()}
        written: Any = field.type
        written |= SHORT_FORMS.get(field.name, written)
        keys[field.name] = _value(written, bounds, searched and field.name not in NEVER_SEARCHED)
        keys[field.name]["description"] = meanings.get(field.name)
        if field.default is not MISSING and not is_dataclass(field.default):
            keys[field.name]["default"] = json.loads(json.dumps(field.default, default=asdict))
    return _object(keys)


def _value(kind: Any, bounds: Mapping[str, float], searched: bool = False) -> Schema:
    """If it may be searched, a range may stand in its place."""
    forms = _forms(kind, bounds, searched)
    if searched:
        plain = _value(kind, bounds)
        forms.append(_object({"values": {"type": "array", "items": plain}, "usual": plain}) | {"required": ["values"]})
        if any(form.get("type") in ("integer", "number") for form in forms):
            interval = _object({"min": plain, "max": plain, "log": {"type": "boolean"}, "usual": plain})
            forms.append(interval | {"required": ["min", "max"]})
    return {"anyOf": forms}


def _forms(kind: Any, bounds: Mapping[str, float], searched: bool) -> list[Schema]:
    """Each way in which a value of this type may be written."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return [{}]
    if kind == Duration:
        return [{"type": ["number", "string"], **bounds}]
    if kind in TYPES:
        return [{"type": TYPES[kind], **bounds}]
    if kind in (Data, Ood, External, Unlabelled):  # for which a path may stand alone
        return [_section(kind), *_forms(kind.__dataclass_fields__["path"].type, {}, searched)]
    if is_dataclass(kind):
        return [_section(kind, searched)]
    if origin is Literal:
        return [{"enum": list(arguments)}]
    if origin is tuple:
        return [{"type": "array", "items": _value(arguments[0], bounds)}]
    if origin is dict:
        return [{"type": "object", "additionalProperties": _value(arguments[1], bounds, searched)}]
    return [form for member in arguments for form in _forms(member, bounds, searched)]


def _object(keys: Schema) -> Schema:
    return {"type": "object", "properties": keys, "additionalProperties": False}
