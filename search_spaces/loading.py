"""From a file, a preset or a stored sweep, and `KEY=VALUE` overrides, to a checked sweep."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from search_spaces.changes import only_extends
from search_spaces.documents import Document, as_document, parse_yaml, read_document, with_values
from search_spaces.ranges import TRY
from search_spaces.schema import NAME, SweepConfig
from search_spaces.text_keys import is_plain_text
from trainables.errors import InputError, suggestion
from trainables.inference.manifest import read_manifest
from trainables.settings import WEIGHT_FILES, Network
from trainables.settings.parsing import dotted
from trainables.settings.sources import is_local

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


Stored = Callable[[str], SweepConfig | None]  # finds a started sweep by its name


def load_sweep(
    source: str | Mapping[str, Any], overrides: Sequence[str] = (), started: Stored | None = None
) -> SweepConfig:
    """`source` is a mapping with a file's keys, or else the name of a file, a preset or a stored sweep."""
    started = started or (lambda name: None)
    if isinstance(source, Mapping):
        label = "The sweep"
        with _blaming(label):
            document = _spelt_out(as_document(source), Path.cwd())
        sweep = _checked(label, overridden(document, overrides), Path.cwd())
    elif Path(source).is_file():
        label, sweep = source, _from_file(source, Path(source), overrides, is_preset=False)
    elif source in PRESETS:
        label, sweep = source, _from_preset(source, overrides, started)
    else:
        stored = started(source) if re.fullmatch(NAME, source) else None
        if not stored:
            raise UnknownSweep(source, PRESETS)
        _refuse_recipes(stored, overrides)
        label, sweep = source, _from_stored(stored, overrides)
    before = started(sweep.name)
    with _blaming(label):
        sweep.check_new(before)
    return sweep


class UnknownSweep(InputError):
    """A name is that of no file, no preset and no stored sweep."""

    def __init__(self, name: str, known: Iterable[str]) -> None:
        super().__init__(
            f"There is no sweep file or preset {name!r}, nor such a stored sweep. {suggestion(name, known)}"
        )
        self.name = name


def _from_preset(preset: str, overrides: Sequence[str], started: Stored) -> SweepConfig:
    """A started sweep goes on under the preset that it began with, even if that is an earlier release's.

    One that bears the preset's name and has other settings is taken as it is stored.
    """
    name = overridden({"name": preset}, [one for one in overrides if one.startswith("name=")]).get("name")
    stored = started(name) if isinstance(name, str) and re.fullmatch(NAME, name) else None
    if stored:
        for path in (PRESETS[preset], *PRESETS[preset].parent.glob(f"earlier/*/{preset}.yaml")):
            with suppress(InputError):
                sweep = _from_file(preset, path, overrides, is_preset=True)
                if only_extends(stored, sweep):
                    return sweep
        if name == preset:
            return _from_stored(stored, overrides)
    return _from_file(preset, PRESETS[preset], overrides, is_preset=True)


def _from_stored(stored: SweepConfig, overrides: Sequence[str]) -> SweepConfig:
    """Its own paths need not be on this machine, since the store may have a copy of the images."""
    elsewhere = [path for images in stored.sources.values() for path in images.local_paths]
    return _checked(stored.name, overridden(stored.document, overrides), Path.cwd(), elsewhere)


def _refuse_recipes(stored: SweepConfig, overrides: Sequence[str]) -> None:
    for key in {one.partition("=")[0] for one in overrides} & {f"models.{name}.recipe" for name in stored.models}:
        raise InputError(
            f"{key} would have no effect: a recipe gives defaults, and a stored sweep has every setting written out. "
            "Set its keys one by one, or add another model that has the recipe."
        )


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


def _from_file(label: str, path: Path, overrides: Sequence[str], is_preset: bool) -> SweepConfig:
    with _blaming(label):
        document = _spelt_out({"name": path.stem} | read_document(path), path.parent)
    document = overridden(document, overrides)
    if is_preset and not any(override.startswith("search.objective") for override in overrides):
        _fit_objective_to_ood(document)
    return _checked(label, document, Path.cwd() if is_preset else path.absolute().parent)


def _checked(label: str, document: Document, code: Path, elsewhere: Collection[str] = ()) -> SweepConfig:
    """`code` is where the user's modules are if the sweep does not say. The paths in `elsewhere` need not exist."""
    with _blaming(label):
        sweep = SweepConfig.parse(document)
        for key, images in sweep.sources.items():
            for path in images.local_paths:
                if path not in elsewhere and not Path(path).exists():
                    raise InputError(
                        f"{key}: {path} does not exist. A path is relative to the file or folder it is given in."
                    )
    if sweep.references and not sweep.file.code:
        return SweepConfig.parse(document | {"code": str(code)})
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
