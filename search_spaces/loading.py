"""From a file or a preset, and `KEY=VALUE` overrides, to a checked sweep."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from search_spaces.changes import conflicts
from search_spaces.documents import Document, parse_yaml, read_document, with_values
from search_spaces.ranges import TRY
from search_spaces.schema import Sweep
from search_spaces.text_keys import is_plain_text
from trainables.errors import InputError, suggestion
from trainables.inference.manifest import read_manifest
from trainables.settings import WEIGHT_FILES, Network
from trainables.settings.parsing import dotted
from trainables.settings.sources import is_local

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def load_sweep(
    source: str, overrides: Sequence[str] = (), started: Callable[[str], Sweep | None] | None = None
) -> Sweep:
    """`source` is a file if there is one of that name, and otherwise a preset.

    `started` finds a stored sweep by its name. One that began under an earlier release's preset goes on under that.
    """
    is_preset = not Path(source).is_file()
    if is_preset and source not in PRESETS:
        raise InputError(f"There is no sweep file or preset {source!r}. {suggestion(source, PRESETS)}")
    sweep = _load(source, PRESETS[source] if is_preset else Path(source), overrides, is_preset)
    stored = started(sweep.name) if started else None
    if is_preset and stored and conflicts(stored, sweep):
        sweep = _earlier_preset(source, overrides, stored) or sweep
    with _blaming(source):
        sweep.check_new(stored)
    return sweep


def _earlier_preset(preset: str, overrides: Sequence[str], stored: Sweep) -> Sweep | None:
    """The earlier release's preset under which the stored sweep began, if there is one."""
    for path in PRESETS[preset].parent.glob(f"earlier/*/{preset}.yaml"):
        with suppress(InputError):
            earlier = _load(preset, path, overrides, is_preset=True)
            if not conflicts(stored, earlier):
                return earlier
    return None


def overridden(document: Document, overrides: Sequence[str]) -> Document:
    for override in overrides:
        with _blaming("notify" if override.startswith("notif") else override[:80]):  # its URL is a secret
            key, equals, text = override.partition("=")
            if not equals or not all(key.split(".")):
                raise InputError("an override is written KEY=VALUE, as in search.trials=4.")
            text = text.strip()
            value = text if is_plain_text(key, text) else parse_yaml(text, key)
            document = _spelt_out(with_values(document, {key: value}), Path.cwd())
    return document


def _load(source: str, path: Path, overrides: Sequence[str], is_preset: bool) -> Sweep:
    with _blaming(source):
        document = _spelt_out({"name": path.stem} | read_document(path), path.parent)
    document = overridden(document, overrides)
    if is_preset and not any(override.startswith("search.objective") for override in overrides):
        _fit_objective_to_ood(document)
    with _blaming(source):
        sweep = Sweep.parse(document)
        for key, images in sweep.sources.items():
            gone = images.missing()
            if gone:
                raise InputError(
                    f"{key}: {gone} does not exist. A path is relative to the file or folder it is given in."
                )
    if sweep.references and not sweep.file.code:
        return Sweep.parse(document | {"code": str(Path.cwd() if is_preset else path.absolute().parent)})
    return sweep


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _spelt_out(document: Document, folder: Path) -> Document:
    """Short forms made long, so that an override can reach inside them, and paths made absolute.

    A section, model or OOD set that is null is left out. What has the wrong shape is left for the schema to refuse.
    """
    document = {key: value for key, value in document.items() if value is not None}
    if "code" in document:
        document["code"] = _absolute(document["code"], folder)
    if "data" in document:
        document["data"] = _source(document["data"], folder)
    for key, spell_out in (("ood", _source), ("tests", _source), ("models", _model)):
        entries = document.get(key)
        if isinstance(entries, dict):
            document[key] = {name: spell_out(entry, folder) for name, entry in entries.items() if entry is not None}
    search = document.get("search")
    if isinstance(search, dict) and search.get("halving") is True:
        search["halving"] = {}
    return document


def _source(source: Any, folder: Path) -> Any:
    if not isinstance(source, dict):
        source = {"path": source}
    if isinstance(source.get("exclude"), str):
        source = source | {"exclude": [source["exclude"]]}
    if isinstance(source.get("groups"), str):
        source = source | {"groups": [source["groups"]]}
    return source | {key: _absolute(source[key], folder) for key in ("path", "images") if key in source}


def _model(model: Any, folder: Path) -> Any:
    if not isinstance(model, dict):
        return model
    if isinstance(model.get("init"), str):
        model["init"] = _absolute(model["init"], folder)
        if "network" not in model:
            model["network"] = read_manifest(Path(model["init"])).settings["network"] | {"pretrained": False}
    if isinstance(model.get("network"), str):
        model["network"] = Network.long_form(model["network"])
    if isinstance(model.get("guard"), bool):
        model["guard"] = {"enabled": model["guard"]}
    return model | {key: _network_files(model[key], folder) for key in ("network", TRY) if key in model}


def _network_files(part: Any, folder: Path, key: str = "") -> Any:
    """With a backbone's folder and files of weights made absolute. They may stand at any depth, inside ranges."""
    if isinstance(part, dict):
        return {name: _network_files(value, folder, dotted(key, name)) for name, value in part.items()}
    if isinstance(part, list):
        return [_network_files(value, folder, key) for value in part]
    is_folder = re.fullmatch(r"(network\.)?(values\.)?path(\.values)?", key)
    return _absolute(part, folder) if is_folder or str(part).endswith(WEIGHT_FILES) else part


def _absolute(path: Any, folder: Path) -> Any:
    if isinstance(path, list):
        return [_absolute(one, folder) for one in path]
    if not isinstance(path, str | int) or path == "" or not is_local(str(path)):
        return path or None
    if "://" in str(path):
        raise InputError(
            "data must be a file or folder of this machine or at s3://, not another address. Download it first."
        )
    return os.path.abspath(folder / os.path.expanduser(str(path).replace("\\", "/")))  # noqa: PTH100, PTH111 (links stay)


def _fit_objective_to_ood(document: Document) -> None:
    """A preset's objective drops its OOD term when the search is given no OOD set."""
    sets, search = document.get("ood", {}), document.get("search")
    searched = not isinstance(sets, dict) or any(source.get("use") != "test" for source in sets.values())
    if not searched and isinstance(search, dict) and isinstance(search.get("objective"), dict):
        search["objective"].pop("val/ood/auroc", None)
