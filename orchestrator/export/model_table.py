"""The table that a pulled model carries: what it needs of its sweep's, without any name."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.export.model_data import ModelData
from orchestrator.inputs.tables import stored_table
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from trainables.data.table import resplit_name
from trainables.errors import InputError
from trainables.inference.manifest import TABLE, ModelManifest, sha256_of


def with_table(
    records: Records, record: SweepRecord, folder: Path, manifest: ModelManifest, reads_data: bool
) -> ModelManifest:
    """Writes it into the folder. If the store has no table, the data may give it."""
    table = stored_table(records, record)
    if not table and reads_data:
        with suppress(InputError):
            table = ModelData(manifest, folder, allow_code=False, store=manifest.store).own().to_store()
    if not table:
        return manifest
    table = table.only([key for key in table.sets if not key.startswith("tests.")])
    table = table.with_only_resplits([resplit_name(one.repeat, one.fold) for one in manifest.trained])
    (folder / TABLE).write_bytes(table.without_names().packed())
    return replace(manifest, table=sha256_of(folder / TABLE))
