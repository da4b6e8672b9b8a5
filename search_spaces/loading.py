"""From a file or a preset, and `KEY=VALUE` overrides, to a checked sweep."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from search_spaces.documents import Document, parse_yaml, read_document, with_values
from search_spaces.schema import Sweep
from trainables.data.sources import DIGITS
from trainables.errors import InputError, suggestion
from trainables.settings import WEIGHT_FILES, Network

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def load_sweep(source: str, overrides: Sequence[str] = ()) -> Sweep:
    """`source` is a file if there is one of that name, and otherwise a preset."""
    is_preset = not Path(source).is_file()
    if is_preset and source not in PRESETS:
        raise InputError(f"There is no sweep file or preset {source!r}. {suggestion(source, PRESETS)}")
    path = PRESETS[source] if is_preset else Path(source)
    with _blaming(source):
        document = _spelt_out({"name": path.stem} | read_document(path), path.parent)
    for override in overrides:
        with _blaming(override[:80]):
            document = _spelt_out(_overridden(document, override), Path.cwd())
    if is_preset and not any(override.startswith("search.objective") for override in overrides):
        _fit_objective_to_ood(document)
    with _blaming(source):
        sweep = Sweep.parse(document)
        for key, images in {"data": sweep.file.data, **{f"ood.{n}": s for n, s in sweep.file.ood.items()}}.items():
            if gone := images.missing():
                raise InputError(
                    f"{key}: {gone} does not exist. A path is relative to the file or folder it is given in."
                )
    return sweep


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _overridden(document: Document, override: str) -> Document:
    key, equals, text = override.partition("=")
    if not equals or not all(key.split(".")):
        raise InputError("an override is written KEY=VALUE, as in search.trials=4.")
    return with_values(document, {key: parse_yaml(text)})


def _spelt_out(document: Document, folder: Path) -> Document:
    """Short forms made long, so that an override can reach inside them, and paths made absolute.

    A section, model or OOD set that is null is left out. What has the wrong shape is left for the schema to refuse.
    """
    document = {key: value for key, value in document.items() if value is not None}
    if "data" in document:
        document["data"] = _source(document["data"], folder)
    for key, spell_out in (("ood", _source), ("models", _model)):
        if isinstance(entries := document.get(key), dict):
            document[key] = {name: spell_out(entry, folder) for name, entry in entries.items() if entry is not None}
    if isinstance(search := document.get("search"), dict) and search.get("halving") is True:
        search["halving"] = {}
    return document


def _source(source: Any, folder: Path) -> Any:
    if not isinstance(source, dict):
        source = {"path": source}
    return source | {key: _absolute(source[key], folder) for key in ("path", "images") if key in source}


def _model(model: Any, folder: Path) -> Any:
    if not isinstance(model, dict):
        return model
    if isinstance(model.get("network"), str):
        model["network"] = Network.long_form(model["network"])
    if isinstance(model.get("guard"), bool):
        model["guard"] = {"enabled": model["guard"]}
    return model | {"network": _weight_files(model["network"], folder)} if "network" in model else model


def _weight_files(network: Any, folder: Path) -> Any:
    """They may stand at any depth, inside ranges."""
    if isinstance(network, dict):
        return {key: _weight_files(value, folder) for key, value in network.items()}
    if isinstance(network, list):
        return [_weight_files(value, folder) for value in network]
    return _absolute(network, folder) if str(network).endswith(WEIGHT_FILES) else network


def _absolute(path: Any, folder: Path) -> Any:
    if isinstance(path, list):
        return [_absolute(one, folder) for one in path]
    if not isinstance(path, str | int) or path in ("", DIGITS):
        return path or None
    if "://" in str(path):
        raise InputError("data must be a file or folder of this machine, not an address. Download it first.")
    return os.path.abspath(folder / os.path.expanduser(str(path).replace("\\", "/")))  # noqa: PTH100, PTH111 (links stay)


def _fit_objective_to_ood(document: Document) -> None:
    """A preset's objective drops its OOD term when the search is given no OOD set."""
    sets, search = document.get("ood", {}), document.get("search")
    searched = not isinstance(sets, dict) or any(source.get("use") != "test" for source in sets.values())
    if not searched and isinstance(search, dict) and isinstance(search.get("objective"), dict):
        search["objective"].pop("val/ood/auroc", None)
