"""A sweep's decoded images in the store, for machines that share no file system. Each fetches a file once."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from orchestrator.inputs.backbones import store_key
from orchestrator.inputs.loading import Inputs, load_inputs
from orchestrator.inputs.tables import stored_table
from orchestrator.migrations.staged import migrate_staged
from orchestrator.records.storage import DamagedRecord, Records
from orchestrator.records.uploads import is_upload
from orchestrator.store.base import Store, StoreError
from search_spaces.schema import SweepConfig
from trainables.data.cache import cache_folder
from trainables.data.dataset import PixelFile
from trainables.data.prepared import Prepared
from trainables.data.table import ImageTable, SweepTable
from trainables.errors import InputError
from trainables.private_files import private_folder
from trainables.settings import WEIGHT_FILES
from trainables.settings.parsing import parse
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Ood

log = logging.getLogger(__name__)


def stage(records: Records, inputs: Inputs, say: Callable[[str], None]) -> Inputs:
    """Puts the inputs in the store. Every file is named for its content, so none is replaced or sent again."""
    if inputs.staged:
        return inputs
    stored = set(records.store.keys(records.key("data")))
    missing = [path for path in sorted(_files(inputs)) if records.key("data", path.name) not in stored]
    if missing:
        megabytes = sum(path.stat().st_size for path in missing) / 1e6
        say(f"Putting {megabytes:,.1f} MB of decoded data in the store.")
    for path in missing:
        records.store.upload(records.key("data", path.name), path)

    sizes = {name: str(shape[1]) for name, shape in inputs.shapes.items()}
    by_size = {size: inputs.prepared[name] for name, size in sizes.items()}
    index = {
        "sizes": sizes,
        "prepared": {size: _prepared_to_json(prepared) for size, prepared in by_size.items()},
        "weights": {key: path.name for key, path in inputs.weights.items()},
    }
    content = json.dumps(index).encode()
    name = f"index-{hashlib.sha256(content).hexdigest()[:32]}.json"
    records.store.write(records.key("data", name), content)
    return replace(inputs, staged=name)


def unused_uploads(records: Records) -> list[str]:
    """The keys of the inputs that the sweep's record does not name, such as those of a start that never began."""
    store, record = records.store, records.find_sweep()
    has_trials = bool(store.folders(records.key("trials")))
    if has_trials and not record:  # which a backup may bring back
        return []
    keys = store.keys(records.key("data") if has_trials else records.name)  # a trained sweep keeps its earlier tables
    uploads = {key for key in keys if is_upload(records, key)}
    if record and uploads:
        inputs = staged_inputs(records, record.staged)
        uploads -= {records.key("data", path.name) for path in (_files(inputs) if inputs else ())}
        uploads -= {store_key(records, digest) for digest in record.backbones.values()}
        uploads -= {records.key("data", record.staged or ""), records.table_key(record.table or "")}
    return sorted(uploads)


def _files(inputs: Inputs) -> set[Path]:
    tables = (table for prepared in inputs.prepared.values() for table in prepared.sets.values())
    return {*(table.pixels.path for table in tables if table.pixels), *inputs.weights.values()}


@contextmanager
def scratch_records(store: Store, name: str) -> Iterator[Records]:
    """A place in the store that is emptied after the block, for images that no sweep is to keep."""
    records = Records(store, f"{name[:80]}-estimate-{uuid4().hex[:8]}")
    try:
        yield records
    finally:
        if remains := store.erase(records.name):
            log.warning("%s", remains)


def staged_inputs(records: Records, name: str | None) -> Inputs | None:
    """`name` is that of their index, as a job's request or the sweep's record has it."""
    key = records.key("data", name or "")
    if not name or not (stored := records.store.read(key)):
        return None
    try:
        index = json.loads(stored)
    except ValueError:
        raise DamagedRecord(f"{records.store.address(key)} is damaged. Submit the sweep where its data is.") from None
    migrate_staged(index, lambda: asdict(records.read_sweep()))
    by_size = {size: _prepared_from_json(raw) for size, raw in index["prepared"].items()}
    weights = {key: Path(file) for key, file in index["weights"].items()}
    return Inputs({model: by_size[size] for model, size in index["sizes"].items()}, weights, staged=name)


def reachable_inputs(records: Records, sweep: SweepConfig) -> Inputs:
    """From the sweep's own paths where this machine has them, so that a change is noticed; or else from the store."""
    started = records.find_sweep()
    pinned = started.backbones if started else {}  # of which the store always has a copy
    gone = [path for path in local_paths(sweep) if path not in pinned and not Path(path).exists()]
    if not gone:
        return load_inputs(sweep, started, records)

    inputs = staged_inputs(records, started.staged if started else None)
    if inputs and sweep.models.keys() <= inputs.prepared.keys() and inputs.first.sets.keys() == sweep.sources.keys():
        prepared = {name: replace(inputs.prepared[name], robust=sweep.robust) for name in sweep.models}
        inputs, stored = replace(inputs, prepared=prepared), started and stored_table(records, started)
        if stored and started and started.sweep.name == sweep.name:  # it may have gained repeats or folds since
            return inputs.with_each(lambda one: one.with_resplits_of(stored))
        return inputs.with_each(lambda one: one.with_only_resplits([]))
    raise InputError(
        f"{gone[0]} is not on this machine, and the store has no copy. Go on where it is, or give the new path, as in "
        f"`jemsweep run {sweep.name} data.path=PATH`."
    )


def local_paths(sweep: SweepConfig) -> list[str]:
    """The files and folders of one machine that the sweep names."""
    paths = [path for source in sweep.sources.values() for path in source.local_paths]
    for model in sweep.models.values():
        for settings in model.space.pairwise_settings():
            pretrained = str(settings.network.pretrained)
            if settings.init:
                paths.append(settings.init)
            if settings.network.path:
                paths.append(settings.network.path)
            if settings.sampling and settings.sampling.path:
                paths.append(settings.sampling.path)
            if pretrained.endswith(WEIGHT_FILES):
                paths.append(pretrained)
    return paths


def on_this_machine(records: Records, inputs: Inputs, model: str) -> Inputs:
    """One model's inputs, with their files fetched if they were staged."""
    prepared = inputs.prepared[model]
    if not inputs.staged:
        return replace(inputs, prepared={model: prepared})

    def fetched(table: ImageTable) -> ImageTable:
        assert table.pixels
        return replace(table, pixels=PixelFile(_fetch(records, table.pixels.path.name), table.pixels.shape))

    prepared = replace(prepared, sets={key: fetched(table) for key, table in prepared.sets.items()})
    weights = {key: _fetch(records, path.name) for key, path in inputs.weights.items()}
    return replace(inputs, prepared={model: prepared}, weights=weights, staged=None)


def _fetch(records: Records, name: str) -> Path:
    path = private_folder(cache_folder() / "fetched") / name
    key = records.key("data", name)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial")
            if not records.store.download(key, partial):
                raise StoreError(f"A worker cannot see {records.store.address(key)}. Every node must reach the store.")
            partial.replace(path)
    return path


def _prepared_to_json(prepared: Prepared) -> dict[str, Any]:
    ood_sources = {name: asdict(source) for name, source in prepared.ood_sources.items()}
    settings = {"preprocessing": asdict(prepared.preprocessing), "ood_sources": ood_sources, "seed": prepared.seed}
    settings |= {"labelled": prepared.labelled, "robust": prepared.robust}
    return {"table": prepared.to_json(), "notices": prepared.notices} | settings


def _prepared_from_json(raw: dict[str, Any]) -> Prepared:
    return Prepared(
        **vars(SweepTable.from_json(raw["table"])),
        preprocessing=parse(Preprocessing, raw["preprocessing"]),
        ood_sources={name: parse(Ood, source) for name, source in raw["ood_sources"].items()},
        seed=raw["seed"],
        labelled=raw.get("labelled"),
        robust=raw["robust"],
        notices=tuple(raw["notices"]),
    )
