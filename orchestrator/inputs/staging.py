"""A sweep's decoded images in the store, for machines that share no file system. Each fetches a file once."""

import json
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from orchestrator.inputs.loading import Inputs, load_inputs
from orchestrator.records.sweep import Records
from orchestrator.store.base import StoreError
from search_spaces.schema import Sweep
from trainables.data.cache import cache_folder
from trainables.data.dataset import PixelFile
from trainables.data.prepared import Part, Prepared
from trainables.errors import InputError
from trainables.settings import WEIGHT_FILES

INDEX = "index.json"


def stage(records: Records, inputs: Inputs, say: Callable[[str], None]) -> Inputs:
    """Files are named for their content, so those that the store has are not sent again."""
    if inputs.staged:
        return inputs
    there = set(records.store.keys(records.key("data")))
    parts = (part for prepared in inputs.prepared.values() for part in prepared.parts.values())
    files = {*(part.pixels.path for part in parts if part.pixels), *inputs.weights.values()}
    if missing := [path for path in sorted(files) if records.key("data", path.name) not in there]:
        say(f"Putting {sum(path.stat().st_size for path in missing) / 1e6:,.1f} MB of decoded data in the store.")
    for path in missing:
        records.store.upload(records.key("data", path.name), path)
    sizes = {name: str(shape[1]) for name, shape in inputs.shapes.items()}
    index = {
        "sizes": sizes,
        "prepared": {size: _written(inputs.prepared[name]) for size, name in {v: k for k, v in sizes.items()}.items()},
        "weights": {key: path.name for key, path in inputs.weights.items()},
    }
    records.store.write(records.key("data", INDEX), json.dumps(index).encode())
    return replace(inputs, staged=True)


def staged_inputs(records: Records) -> Inputs | None:
    if not (stored := records.store.read(records.key("data", INDEX))):
        return None
    index = json.loads(stored)
    by_size = {size: _read(raw) for size, raw in index["prepared"].items()}
    weights = {key: Path(name) for key, name in index["weights"].items()}
    return Inputs({name: by_size[size] for name, size in index["sizes"].items()}, weights, staged=True)


def reachable_inputs(records: Records, sweep: Sweep) -> Inputs:
    """From the sweep's own paths where this machine has them, so that a change is noticed; or else from the store."""
    if not (gone := next((path for path in local_paths(sweep) if not Path(path).exists()), None)):
        return load_inputs(sweep)
    inputs = staged_inputs(records)
    if (
        not inputs
        or not sweep.models.keys() <= inputs.prepared.keys()
        or inputs.first.ood.keys() != sweep.file.ood.keys()
    ):
        raise InputError(
            f"{gone} is not on this machine, and the store has no copy. Go on where it is, or use `jemsweep run` "
            "with the sweep's file and the new path."
        )
    return replace(inputs, prepared={name: inputs.prepared[name] for name in sweep.models})


def local_paths(sweep: Sweep) -> list[str]:
    """The files and folders that it names."""
    paths = [path for source in sweep.sources.values() for path in source.local_paths]
    for settings in (settings for model in sweep.models.values() for settings in model.space.extremes()):
        paths += [settings.init] if settings.init else []
        paths += [file] if (file := str(settings.network.pretrained)).endswith(WEIGHT_FILES) else []
    return paths


def on_this_machine(records: Records, inputs: Inputs, model: str) -> Inputs:
    """One model's inputs, with their files on this machine."""
    prepared = inputs.prepared[model]
    if not inputs.staged:
        return Inputs({model: prepared}, inputs.weights)

    def fetched(part: Part) -> Part:
        assert part.pixels
        return replace(part, pixels=PixelFile(_fetched(records, part.pixels.path.name), part.pixels.shape))

    prepared = replace(prepared, data=fetched(prepared.data), ood={k: fetched(p) for k, p in prepared.ood.items()})
    return Inputs({model: prepared}, {key: _fetched(records, path.name) for key, path in inputs.weights.items()})


def _fetched(records: Records, name: str) -> Path:
    (folder := cache_folder() / "fetched").mkdir(exist_ok=True)
    path, key = folder / name, records.key("data", name)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            if not records.store.download(key, partial := path.with_suffix(".partial")):
                raise StoreError(f"A worker cannot see {records.store.address(key)}. Every node must reach the store.")
            partial.replace(path)
    return path


def _written(prepared: Prepared) -> dict[str, Any]:
    def written(part: Part) -> dict[str, Any]:
        assert part.pixels
        file = {"file": part.pixels.path.name, "shape": part.pixels.shape}
        return {"table": part.table.to_dict("list"), "dropped": part.dropped, **file}

    plain = {field.name: getattr(prepared, field.name) for field in fields(prepared)}
    return plain | {"data": written(prepared.data), "ood": {name: written(p) for name, p in prepared.ood.items()}}


def _read(raw: dict[str, Any]) -> Prepared:
    def read(part: dict[str, Any]) -> Part:
        pixels = PixelFile(Path(part["file"]), tuple(part["shape"]))
        return Part(pd.DataFrame(part["table"]), part["dropped"], pixels)

    parts: dict[str, Any] = {"data": read(raw["data"]), "ood": {name: read(part) for name, part in raw["ood"].items()}}
    parts |= {key: tuple(raw[key]) for key in ("classes", "searched")}
    return Prepared(**raw | parts)
