"""Writes keys.md from the JSON Schema of the sweep file: `python docs/make_keys.py`."""

import json
from collections import defaultdict
from dataclasses import fields
from pathlib import Path

from search_spaces.json_schema import json_schema
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import NETWORKS, Classifier, Guard, Jem, Loop, Network, Pbp, Sgld
from trainables.settings.network import BACKBONE_KEYS

PAGE = Path(__file__).with_name("keys.md")
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}

# Between them, these have every setting that can be without effect.
WITH_IGNORED_SETTINGS = (
    Classifier(patience=10, network=Network(name="mlp", layers=1, layer_dropout={"1": 0.1})),
    Jem(input_noise=0, sgld=Sgld(fresh=1), guard=Guard(enabled=False)),
    Jem(network=Network(name="owner/name", frozen=True)),
    Jem(sgld=Sgld(sampler="unit", start="uniform", buffer=0)),
    Pbp(),
)


def page():
    sweep = json_schema()["properties"]
    data, ood, tests = (keys_below(sweep[name]) for name in ("data", "ood", "tests"))
    shared = {key: data[key] for key in data if key in ood}
    model = keys_below(sweep["models"])
    methods = methods_taking(sweep["models"])
    everyone = methods["network"]
    methods |= {key: everyone for key in model if methods[key] == methods["method"]}
    sections = ("network", "augment", "guard", "sgld")
    per_method = {
        key: schema | {"description": f"{schema['description']}. For {code(methods[key])}"}
        for key, schema in model.items()
        if methods[key] not in (everyone, methods["sgld"])
    }
    jem = {key: schema for key, schema in model.items() if methods[key] == methods["sgld"]}
    own = [key for key in model if key in (*keys_below(sweep["search"]), "resources", "data")]
    common = {key: schema for key, schema in model.items() if methods[key] == everyone and key not in own}
    of_loop = [field.name for field in fields(Loop) if field.name in common and field.name != "method"]
    return f"""\
# Keys

Every key of a [sweep file](sweep-file.md). `python docs/make_keys.py` writes this page from the settings, and
`jemsweep check --schema` prints the same as a JSON Schema for editors.

A flag is `true` or `false`. A time is seconds, or such as `45m`, `1h30m` or `7d`. A stored sweep that is past a bound
still opens and goes on, with a warning.

## Sweep

{table(sweep, without=("data", "ood", "tests", "models", "search"))}

## Data

`data`, `data.unlabelled`, and each set under `ood` and `tests`, takes these keys. A path alone
stands for `{{path: …}}`.

{table(shared)}

Only `data` takes these.

{table({key: data[key] for key in data if key.removeprefix("unlabelled.") not in shared})}

Only an OOD set takes these. Without a path, it is the `classes` that are held out of the data, or an altered
copy of the data. Alterations apply in the order `rotate`, `crop`, `invert`, `blur`, `noise`.

{table({key: ood[key] for key in ood if key not in shared})}

Only an external test set takes these.

{table({key: tests[key] for key in tests if key not in shared})}

## Models

A setting may be a range to search, `{{min, max, log}}` or `{{values: […]}}` with up to 100 values. Its bounds hold for
the whole range. `method`, `model`, `loop`, `epochs`, `init`, `try`, `start_from` and the keys that replace the
sweep's take no range. A range's `usual` is the value of its first trial: if left out, the recipe's, or else the
range's middle.

{table(common, without=sections)}

A model may have its own {code(own)}, in place of the sweep's.
Of `data` it may set `size`, `fraction` and `labelled`.

Of those above, a [loop](own-code.md#a-whole-loop) takes only {code(of_loop)}.

Only some methods take these.

{table(per_method)}

### Network

{table(keys_below(model["network"]), "network.")}

`convnet` is three convolutions, and `convnet4` four and a dense layer, both for CPUs. `wrn` is a wide residual network
with LeakyReLU. The ResNets and DenseNets are torchvision's, and DenseNets need 32 px.
Each network takes `dropout`, and these.

{networks()}

### Augmentation

{table(keys_below(model["augment"]), "augment.")}

### JEM

These are for `jem`, and for your own subclass of it.

{table(jem)}

{recipes()}

### Guard

{table(keys_below(model["guard"]), "guard.")}

### Settings with no effect

Searching one is refused, and setting one brings a warning. One that acts anywhere in the search is fine.

{ignored()}

## Search

{table(keys_below(sweep["search"]), "search.")}
"""


def section_of(schema):
    """The section that stands at this key, or in each entry of the list or mapping that stands there."""
    for form in schema["anyOf"]:
        if "properties" in form and form.get("required") not in (["values"], ["min", "max"]):
            return form
        if inner := form.get("items") or form.get("additionalProperties"):
            return section_of(inner)
    return {}


def keys_below(schema):
    return section_of(schema).get("properties", {})


def methods_taking(models):
    methods = defaultdict(list)
    for rule in section_of(models)["allOf"]:
        for key in rule["then"]["propertyNames"]["enum"]:
            methods[key].append(rule["if"]["properties"]["method"].get("const", "MODULE:NAME"))
    return methods


def table(keys, prefix="", without=()):
    """The keys inside those of `without` have tables of their own."""
    return markdown(("Key", "Default", "Values", "Meaning"), rows(keys, prefix, without))


def rows(keys, prefix, without=()):
    for key, schema in keys.items():
        yield f"`{prefix}{key}`", default(schema), values(schema), schema["description"]
        if key not in without and keys_below(schema):
            form = schema["anyOf"][0]
            entry = "" if "properties" in form else {"array": "N.", "object": "NAME."}[form["type"]]
            yield from rows(keys_below(schema), f"{prefix}{key}.{entry}")


def default(schema):
    value = schema.get("default")
    if value in (None, []):
        return ""
    if not (isinstance(value, list) and isinstance(value[0], dict)):
        return shown(value)
    usual = {key: inner.get("default", {}) for key, inner in keys_below(schema).items()}
    return shown(json.dumps([changes(remedy, usual) for remedy in value]))


def values(schema):
    """In words, but for ranges, sections and null."""
    words = [word for form in schema["anyOf"] for word in form_in_words(form)]
    return ", ".join(word for word in dict.fromkeys(words) if word != "`false`")  # which "flag" covers


def form_in_words(form):
    if "enum" in form or "const" in form:
        return [shown(value) for value in form.get("enum") or [form["const"]] if value is not None]
    if "pattern" in form:
        return ["`MODULE:NAME`"]
    if not form or "properties" in form or form["type"] == "null":
        return []
    if form["type"] == ["number", "string"]:
        return [f"time {span(form)} s"]
    if form["type"] in ("integer", "number"):
        return [f"{'integer' if form['type'] == 'integer' else ''} {span(form)}".strip() or "number"]
    if isinstance(form["type"], list):
        return ["text"]
    return [{"array": "list", "object": "mapping", "boolean": "flag"}[form["type"]]]


def span(form):
    if "minimum" in form and "maximum" in form:
        return f"{shown(form['minimum'])}…{shown(form['maximum'])}"
    return " ".join(f"{sign}{shown(form[name])}" for name, sign in BOUNDS.items() if name in form)


def shown(value):
    if isinstance(value, list):
        return f"[{', '.join(f'{one:.3g}' for one in value)}]"
    if isinstance(value, bool):
        return code([json.dumps(value)])
    if isinstance(value, str):
        return code([value.replace('"', "")])
    return f"{value:,.8g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def networks():
    named = defaultdict(list)
    for name, keys in {**NETWORKS, "OWNER/NAME": BACKBONE_KEYS, "MODULE:NAME": ("options",)}.items():
        named[keys].append(name)
    return markdown(("`network.name`", "Takes"), [(code(names), code(keys)) for keys, names in named.items()])


def recipes():
    """Each as its changes to the earlier recipe that it is nearest to."""
    earlier, body = {}, []
    for name, keys in RECIPES.items():
        bases = [base for base, others in earlier.items() if others.keys() <= keys.keys()]
        base = min(bases, key=lambda base: len(changes(keys, earlier[base])), default=None)
        listed = [f"`{key}`={shown(value)}" for key, value in changes(keys, earlier.get(base, {})).items()]
        body.append((f"`{name}`", (f"As `{base}`, and " if base else "") + ", ".join(listed)))
        earlier[name] = keys
    return markdown(("`recipe`", "Sets"), body)


def changes(keys, base):
    return {key: value for key, value in keys.items() if base.get(key) != value}


def ignored():
    keys = defaultdict(dict)
    for settings in WITH_IGNORED_SETTINGS:
        for key, reason in settings.ignored().items():
            keys[reason.replace(f"and {settings.method} has", "and the method has")][key] = None
    return markdown(("Setting", "Why it has none"), [(code(names), reason) for reason, names in keys.items()])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def markdown(header, body):
    return "\n".join(f"|{'|'.join(row)}|" for row in (header, ["---"] * len(header), *body))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
