"""What can be said about a sweep before it runs, with no image decoded and none of the user's code imported."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from orchestrator.records.lookup import sweep_for
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.search.advice import long_warm_ups
from orchestrator.store import open_store
from search_spaces.changes import differences, spelt
from search_spaces.loading import PRESETS, load_sweep
from search_spaces.schema import SweepConfig
from trainables.errors import JemsweepError, some
from trainables.settings.sources import DIGITS, is_local

# Data within these limits is counted, which takes a few seconds at most.
MOST_FILES = 20_000
MOST_BYTES = 100 * 2**20  # of one array or sheet


def sweep_and_records(
    source: str | Mapping[str, Any], overrides: Sequence[str], store: str, warn: Callable[[str], None]
) -> tuple[SweepConfig, SweepRecord | None, Records | None]:
    """The sweep; and its record and records, if `source` names a stored one. A file or a preset needs no store."""
    records = None
    if isinstance(source, Mapping) or Path(source).is_file() or (source in PRESETS and not _is_stored(source, store)):
        sweep = load_sweep(source, overrides)
    else:
        opened = open_store(store)
        sweep = sweep_for(source, overrides, opened)
        records = Records(opened, source) if sweep.name == source else None
    for warning in sweep.warnings:
        warn(warning)
    return sweep, records.find_sweep() if records else None, records


def remarks(sweep: SweepConfig, started: SweepRecord | None) -> list[str]:
    """What `check` says besides the sweep itself. It refuses a change that the started sweep cannot take."""
    if not started:
        return [f"Warning: {warning}" for warning in long_warm_ups(sweep, _training_images(sweep))]

    from orchestrator.sweep.code_changes import code_of  # these import pandas
    from orchestrator.sweep.create import check_same_sweep

    check_same_sweep(started, sweep)
    sweep.check_objectives(started.classes, started.multilabel)
    images = started.overview.get("splits", {}).get("train", {}).get("images")
    said = [f"Warning: {warning}" for warning in long_warm_ups(sweep, images)]
    code = code_of(sweep, started)
    if edited := code.changed_since(started.code):
        said.append(f"Your code has changed: {code.listed(edited)}. Running this needs a new name, or --accept-code.")
    changes = spelt(differences(started.sweep, sweep))
    return [*said, f"Running this would change the stored sweep: {some(changes, 20, '; ')}."] if changes else said


def _is_stored(name: str, store: str) -> bool:
    with suppress(JemsweepError):
        return Records(open_store(store), name).find_sweep() is not None
    return False


def _training_images(sweep: SweepConfig) -> int | None:
    """None if they cannot be counted quickly, or need not be."""
    if not long_warm_ups(sweep, images=1) or not all(map(_is_small, sweep.file.data.paths)):
        return None

    from orchestrator.inputs.loading import load_labels

    try:
        return int((load_labels(sweep).data.rows["split"] == "train").sum())
    except (JemsweepError, OSError):  # `data` and `run` say what is wrong with the data
        return None


def _is_small(path: str) -> bool:
    if not is_local(path):
        return path == DIGITS
    if Path(path).is_dir():
        return not any(islice(Path(path).rglob("*"), MOST_FILES, None))
    return Path(path).stat().st_size <= MOST_BYTES
