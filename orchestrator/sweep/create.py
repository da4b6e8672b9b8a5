"""The record with which a sweep begins or goes on, or why it may not."""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from uuid import uuid4

from orchestrator.inputs.labels import label_counts
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.tables import table_hash
from orchestrator.records.origin import Origin
from orchestrator.records.storage import Records
from orchestrator.records.sweep import Change, SweepRecord
from orchestrator.search.sampler import try_out_sampler
from orchestrator.sweep.code_changes import code_differences, code_of
from orchestrator.sweep.pilots import from_pilots
from search_spaces.changes import Differences, conflicts, differences
from search_spaces.schema import SweepConfig
from trainables.data.overview import overview
from trainables.data.positive import positive_of
from trainables.errors import InputError, some
from trainables.settings.own_code import OwnCode

LIBRARIES = ("jemsweep", "torch", "torchvision", "numpy", "pillow", "ray", "optuna", "mlflow")


def check_same_sweep(started: SweepRecord | None, sweep: SweepConfig) -> None:
    """Refuses a change that a started sweep cannot take."""
    refused = conflicts(started.sweep, sweep) if started else []
    if refused:
        listed = some(refused, 20, "\n  ")
        raise InputError(
            f"A different sweep named {sweep.name!r} is already in the store:\n  {listed}\n"
            f"Go on with that one by `jemsweep run {sweep.name}`, or start a new one with name=ANOTHER."
        )


def record_for(
    records: Records,
    sweep: SweepConfig,
    inputs: Inputs,
    origin: Origin | None = None,
    say: Callable[[str], None] = lambda line: None,
    code: OwnCode | None = None,
) -> SweepRecord:
    """The record of the sweep as it is to run now. It is not yet written. `code` is read unless it is given."""
    started, data = records.find_sweep(), inputs.first
    check_same_sweep(started, sweep)
    code = code or code_of(sweep, started)
    sweep.check_objectives(data.classes, data.task.multilabel)
    starts, pilots = from_pilots(records, sweep, started, say)
    record = SweepRecord(
        id=uuid4().hex,
        created=time.time(),
        state="running",
        document=sweep.document,
        classes=data.classes,
        multilabel=data.task.multilabel,
        positive=positive_of(data.classes, data.task.multilabel, sweep.file.data.positive),
        shapes=inputs.shapes,
        preprocessing={name: one.preprocessing for name, one in inputs.prepared.items()},
        fingerprints=data.fingerprints,
        table=table_hash(data),
        staged=inputs.staged or (started.staged if started else None),
        backbones=inputs.backbones,
        code=code.hashes,
        folds=data.fold_names,
        versions={library: version(library) for library in LIBRARIES},
        overview=overview(data, sweep.file.data.positive) | label_counts(sweep, data),
        starts=starts,
        pilots=pilots,
        notifies=bool(sweep.file.notify),
        origin=origin,
    )
    try_out_sampler(record)
    if not started:
        return record

    changed = [key for key, old in started.fingerprints.items() if record.fingerprints.get(key) != old]
    if changed:
        raise InputError(
            f"The images or labels of {some(changed)} have changed since the sweep {sweep.name!r} began, or are now "
            "read in another way, so it cannot train on. `status`, `report` and `pull` still work.\n"
            f"Point it at the data that it began with, or start anew by `jemsweep run {sweep.name} name=ANOTHER`."
        )
    record = replace(
        record,
        id=started.id,
        created=started.created,
        defaults=started.defaults,
        backbones=started.backbones | record.backbones,
        code=started.code | record.code,
        versions=started.versions,
        changes=started.changes,
        chosen=started.chosen,
        winners=started.winners,
        lost=started.lost,
        notifies=started.notifies or record.notifies,
        cut_short=started.cut_short and _budget(started.sweep) == _budget(sweep),
        baselines=started.baselines,
        baseline_runs=started.baseline_runs,
    )
    keys = differences(started.sweep, sweep) | code_differences(started, code)
    return with_change(record, started, keys, origin.user if origin else None)


def with_change(record: SweepRecord, before: SweepRecord, keys: Differences, user: str | None) -> SweepRecord:
    """The record with one more change, if these keys hold any."""
    if not keys:
        return record
    document = before.sweep.document
    settings = {section: document[section] for section in ("models", "search")}
    change = Change(time=time.time(), keys=keys, user=user, before=settings, winners=before.winners)
    return replace(record, changes=(*record.changes, change))


def _budget(sweep: SweepConfig) -> object:
    """A sweep that was finished early goes on only when this changes."""
    search = sweep.file.search
    models = {name: (model.trials, model.repeats, model.space.tries) for name, model in sweep.models.items()}
    return search.max_time, search.finalists, search.folds, search.fold_by, models
