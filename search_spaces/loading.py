"""From a file, a preset or a stored sweep, and `KEY=VALUE` overrides, to a checked sweep."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from search_spaces.changes import only_extends
from search_spaces.documents import Document, as_document, flattened, parse_yaml, reaches, read_document, with_values
from search_spaces.ranges import Params
from search_spaces.recipes import MEANINGS, RECIPE, with_recipe
from search_spaces.schema import NAME, SweepConfig
from search_spaces.text_keys import is_plain_text, types_of
from trainables.errors import InputError, blaming, suggestion
from trainables.inference.manifest import read_manifest
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import WEIGHT_FILES, Network
from trainables.settings.base import PathText
from trainables.settings.parsing import dotted
from trainables.settings.sources import is_local

Started = Callable[[str], SweepConfig | None]  # finds a stored sweep by its name

OOD_TERM = "val/ood/auroc"
PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def load_sweep(
    source: str | Mapping[str, Any],
    overrides: Sequence[str] = (),
    started: Started = lambda name: None,
    stored_names: Callable[[], Iterable[str]] = list,
) -> SweepConfig:
    """`source` is a mapping with a file's keys, or else the name of a file, a preset or a stored sweep.

    `stored_names` lists all the sweeps that `started` finds.
    """
    label = source if isinstance(source, str) else "The sweep"
    if isinstance(source, Mapping):
        with blaming(label):
            document = _spelt_out(as_document(source), Path.cwd())
        sweep = _checked(label, overridden(document, overrides), started=started)
    elif Path(source).is_file():
        sweep = _checked(label, overridden(_read(Path(source), label), overrides), Path(source).parent, started)
    elif source in PRESETS:
        is_renamed = any(one.startswith("name=") and one != f"name={source}" for one in overrides)
        sweep = _from_preset(source, overrides, None if is_renamed else started(source), started)
    elif re.fullmatch(NAME, source) and (stored := started(source)):
        _refuse_recipes(stored, overrides)
        sweep = _from_stored(stored, overrides)
    else:
        nearest = suggestion(source, [*PRESETS, *stored_names()])
        raise InputError(f"There is no sweep file or preset {source!r}, nor such a stored sweep. {nearest}")
    before = started(sweep.name)
    with blaming(label):
        sweep.check_new(before)
    return replace(sweep, defaults=before.defaults) if before else sweep


def _from_preset(preset: str, overrides: Sequence[str], stored: SweepConfig | None, started: Started) -> SweepConfig:
    """It yields to the stored sweep of its name, unless it is the same search with another budget or more models."""
    if stored:
        with suppress(InputError):  # the stored one has what the preset lacks, such as `data.path`
            sweep = _from_preset(preset, overrides, None, started)
            if only_extends(stored, sweep):
                return sweep
        return _from_stored(stored, overrides)
    sweep = _preset_with(preset, overrides, started)
    if not (before := started(sweep.name)):
        return sweep
    # It keeps its repeats and its rungs, whatever the preset has now. So a finished sweep does not train again unasked.
    search = before.file.search
    kept = [f"search.repeats={search.repeats}"]
    if sweep.file.search.halving and search.halving and search.halving.after:
        kept.append(f"search.halving.after={search.halving.after}")
    return _preset_with(preset, [*kept, *overrides], started)


def _preset_with(preset: str, overrides: Sequence[str], started: Started) -> SweepConfig:
    document = overridden(_read(PRESETS[preset], preset), overrides)
    _fit_objective_to_ood(document, [override.partition("=")[0] for override in overrides])
    return _checked(preset, document, started=started)


def _from_stored(stored: SweepConfig, overrides: Sequence[str]) -> SweepConfig:
    """Its own paths need not be on this machine, since the store may have a copy of the images."""
    elsewhere = [path for images in stored.sources.values() for path in images.local_paths]
    return _checked(stored.name, overridden(stored.document, overrides), elsewhere=elsewhere)


def _refuse_recipes(stored: SweepConfig, overrides: Sequence[str]) -> None:
    keys = [override.partition("=")[0] for override in overrides]
    for name, model in stored.models.items():
        if not model.space.recipes and reaches(keys, key := f"models.{name}.{RECIPE}"):
            raise InputError(
                f"{key} would have no effect: a recipe gives defaults, and a stored sweep has every setting written "
                "out. Set its keys one by one, or add another model that has the recipe."
            )


def overridden(document: Document, overrides: Sequence[str]) -> Document:
    for override in overrides:
        with blaming("notify" if override.startswith("notif") else override[:80]):  # its URL is a secret
            key, equals, text = override.partition("=")
            if not equals or not all(key.split(".")):
                raise InputError("an override is written KEY=VALUE, as in search.trials=4.")
            text = text.strip()
            value = text if is_plain_text(key, text) else parse_yaml(text, key)
            document = _spelt_out(with_values(document, {key: value}), Path.cwd())
    return document


def _read(path: Path, label: str) -> Document:
    with blaming(label):
        return _spelt_out({"name": path.stem} | read_document(path), path.parent)


def _checked(
    label: str,
    document: Document,
    code: Path = Path(),
    started: Started = lambda name: None,
    elsewhere: Sequence[str] = (),
) -> SweepConfig:
    """`code` is where the user's modules are if the sweep does not say. The paths in `elsewhere` need not exist."""
    with blaming(label):
        sweep = SweepConfig.parse(document)
        for key, images in sweep.sources.items():
            for path in images.local_paths:
                if path not in elsewhere and not Path(path).exists():
                    raise InputError(
                        f"{key}: {path} does not exist. A path is relative to the file or folder it is given in."
                    )
    stored = started(sweep.name)
    if stored and "recipes" in stored.defaults:  # its models keep the recipes that they began with
        recipes, models = RECIPES | stored.defaults["recipes"], document["models"]
        kept = {name: with_recipe(models[name], name, recipes) for name in models if name in stored.models}
        document = document | {"models": models | kept}
    filled = _kept_defaults(document, sweep, stored) | _kept_recipes(document, stored)
    if sweep.references and not sweep.file.code:
        filled["code"] = str(code.absolute())
    with blaming(label):
        return SweepConfig.parse(with_values(document, filled)) if filled else sweep


def _kept_recipes(document: Document, stored: SweepConfig | None) -> Params:
    """For each model that has searched recipes, what they meant then, unless the document spells them out itself."""
    kept = {}
    for name, model in document["models"].items():
        if stored and name in stored.models and (recipes := stored.models[name].space.recipes):
            meanings = {one: with_values({}, keys) for one, keys in recipes.items()}
            kept[f"models.{name}.{MEANINGS}"] = meanings | (model.get(MEANINGS) or {})
    return kept


def _kept_defaults(document: Document, sweep: SweepConfig, stored: SweepConfig | None) -> Params:
    """For the keys that the document leaves to a default, the default that the stored sweep began with."""
    if not stored or not stored.defaults:
        return {}
    models = {name: with_recipe(model, name) for name, model in document["models"].items()}
    left_out = dict(flattened(sweep.document)).keys() - dict(flattened(document | {"models": models})).keys()
    return {key: value for key, value in stored.defaults.items() if key in left_out}


def _spelt_out(document: Document, folder: Path) -> Document:
    """Short forms made long, so that an override can reach inside them, and paths made absolute.

    A section, model or OOD set that is null is left out. What has the wrong shape is left for the schema to refuse.
    """
    document = {key: value for key, value in document.items() if value is not None}
    if "data" in document:
        data = document["data"] = _source(document["data"])
        if data.get("unlabelled") is not None:
            data["unlabelled"] = _source(data["unlabelled"])
    for key, spell_out in (("ood", _source), ("tests", _source), ("models", _model)):
        entries = document.get(key)
        if isinstance(entries, dict):
            document[key] = {name: spell_out(entry) for name, entry in entries.items() if entry is not None}
    search = document.get("search")
    if isinstance(search, dict) and search.get("halving") is True:
        search["halving"] = {}
    document = _with_absolute_paths(document, folder)
    for model in document["models"].values() if isinstance(document.get("models"), dict) else ():
        if isinstance(model, dict) and isinstance(model.get("init"), str) and not model.keys() & {"network", "loop"}:
            model["network"] = _network_of(model["init"])
    return document


def _network_of(pulled: str) -> Document:
    settings = read_manifest(Path(pulled)).settings
    if "network" not in settings:
        raise InputError(f"init: {pulled} was trained by a loop, and no built-in method can take its model over.")
    return settings["network"] | {"pretrained": False}


def _source(source: Any) -> Any:
    if not isinstance(source, dict):
        return {"path": source}
    return source | {key: [source[key]] for key in ("exclude", "groups") if isinstance(source.get(key), str)}


def _model(model: Any) -> Any:
    if not isinstance(model, dict):
        return model
    if isinstance(model.get("network"), str):
        model["network"] = Network.long_form(model["network"])
    if isinstance(model.get("guard"), bool):
        model["guard"] = {"enabled": model["guard"]}
    if isinstance(model.get("samples"), str):
        model["samples"] = {"backbone": model["samples"]}
    model |= {key: {} for key in ("robustness", "samples") if model.get(key) is True}
    return model


def _with_absolute_paths(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_absolute_paths(item, folder, dotted(key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_absolute_paths(item, folder, key) for item in value]
    is_weights = key.startswith("models.") and ".network." in key and str(value).endswith(WEIGHT_FILES)
    return _absolute(value, folder) if is_weights or PathText in types_of(key) else value


def _absolute(path: Any, folder: Path) -> Any:
    if not isinstance(path, str | int) or path == "" or not is_local(str(path)):
        return path or None
    if "://" in str(path):
        raise InputError(
            "data must be a file or folder of this machine or at s3://, not another address. Download it first."
        )
    return os.path.abspath(folder / os.path.expanduser(str(path).replace("\\", "/")))  # noqa: PTH100, PTH111 (links stay)


def _fit_objective_to_ood(document: Document, overridden_keys: Sequence[str]) -> None:
    """A preset's objectives drop their OOD term when the search is given no OOD set. The user's own stay whole."""
    sets = document.get("ood", {})
    if not isinstance(sets, dict) or any(source.get("use") != "test" for source in sets.values()):
        return
    models = document["models"] if isinstance(document.get("models"), dict) else {}
    sections = {"search": document.get("search")} | {f"models.{name}": model for name, model in models.items()}
    for key, section in sections.items():
        is_users = key in overridden_keys or reaches(overridden_keys, f"{key}.objective")
        objective = section.get("objective") if isinstance(section, dict) and not is_users else None
        if isinstance(objective, dict):
            objective.pop(OOD_TERM, None)
        elif isinstance(objective, list) and OOD_TERM in objective:
            objective.remove(OOD_TERM)
