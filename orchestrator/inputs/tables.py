"""A sweep's table of images in the store. Its file is named for its content, and `sweep.json` names the file."""

import hashlib
import logging
from dataclasses import replace

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from search_spaces.schema import SweepConfig
from trainables.data.prepared import Prepared
from trainables.data.table import SweepTable
from trainables.settings.sources import UNLABELLED, Source

log = logging.getLogger(__name__)


def table_hash(prepared: Prepared) -> str:
    return hashlib.sha256(prepared.table_file).hexdigest()


def store_table(records: Records, prepared: Prepared) -> None:
    """Call it before the record that names the table is written."""
    records.store.write(records.table_key(table_hash(prepared)), prepared.table_file)


def stored_table(records: Records, record: SweepRecord) -> SweepTable | None:
    """Without it the data is read anew, and the sweep's fingerprints tell whether that gave the same table."""
    if not record.table:
        return None
    key = records.table_key(record.table)
    content = records.store.read(key) or b""
    if hashlib.sha256(content).hexdigest() != record.table:
        log.warning("Warning: %s is missing or damaged, so the data is read anew.", records.store.address(key))
        return None
    return SweepTable.unpack(content)


def table_for(table: SweepTable, started: SweepConfig, sweep: SweepConfig) -> SweepTable | None:
    """The stored table, as far as it holds for these settings. A set whose settings differ is read anew.

    A set may have moved. Only a sweep that goes on under another name may give an OOD or external set other images.
    """
    is_same_sweep = sweep.name == started.name

    def settings(one: SweepConfig) -> dict[str, Source]:
        not_in_table = dict.fromkeys(("positive", "size", "labelled", "unlabelled")) | {"groups": (), "fraction": 1.0}
        sources = one.sources | {"data": one.file.data.changed(not_in_table)}
        movable = sources if is_same_sweep else sources.keys() & {"data", UNLABELLED}
        return sources | {key: replace(sources[key], path="*", images=None) for key in movable}

    before = settings(started)
    same = [key for key, source in settings(sweep).items() if source == before.get(key)]
    if "data" not in same or sweep.file.seed != started.file.seed:
        return None
    return table.only(same) if is_same_sweep else table.only(same).with_only_resplits([])
