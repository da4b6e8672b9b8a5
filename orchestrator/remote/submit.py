"""The user's side of a job on a cluster. `__main__` is the cluster's side."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from orchestrator.inputs.features import with_features
from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import local_paths, scratch_records, stage
from orchestrator.records.lease import DRIVE, Lease, live_holder
from orchestrator.records.origin import Origin
from orchestrator.records.storage import Records
from orchestrator.records.watching import Watcher
from orchestrator.remote.sealing import sealed
from orchestrator.store.base import Store
from orchestrator.store.folder import FolderStore
from orchestrator.sweep.begin import Start
from orchestrator.sweep.code_changes import checked_code
from orchestrator.sweep.create import record_for
from orchestrator.sweep.gather import gathered
from orchestrator.sweep.pilots import from_pilots
from orchestrator.tracking.location import without_secrets
from orchestrator.tracking.notify import webhook
from orchestrator.tune.jobs_api import Jobs
from orchestrator.tune.versions import extras_of
from search_spaces.schema import SweepConfig


def submit(
    sweep: SweepConfig, lease: Lease, start: Start, say: Callable[[str], None], inputs: Inputs | None = None
) -> str:
    """Returns the job's id once its driver has the sweep, so that whatever is refused there is refused here.

    The job takes `lease` over, so no one can come between the two.
    """
    assert start.address
    records = lease.records
    started = records.find_sweep()
    checked_code(sweep, started, start.accept_code)
    from_pilots(records, sweep, started)
    jobs = Jobs(start.address, say)
    start = replace(start, address=jobs.address, origin=Origin.here(sweep.file.code))
    request = _sweep_request(records, sweep, inputs, say, lease.check)
    probe = lease.key if isinstance(records.store, FolderStore) else None  # which stays after Ctrl-C, as the job does
    request |= _common_request("run", records.store, probe)
    request |= {"start": asdict(start), "lease": asdict(lease.holder)}

    def has_begun() -> bool:
        driver = live_holder(records)
        is_ours = driver and (driver.ticket, driver.task) == (lease.holder.ticket, DRIVE)
        record = records.find_sweep() if is_ours else None
        return bool(record and record.state == "running")

    with sealed(records, webhook(sweep.file.notify)) as seal:
        job = jobs.start(sweep.name, request | {"notify": seal}, sweep.file)
        try:
            say(f"Submitted as the Ray job {job}. Waiting for its driver to begin; Ctrl-C leaves it to that.")
            jobs.result(job, unless=partial(Watcher(records, say).look, has_begun))
        except KeyboardInterrupt:
            lease.leave()
            raise
    return job


def ask(action: str, jobs: Jobs, store: Store, sweep: SweepConfig | None = None) -> Any:
    """Runs `estimate` or `doctor` on the cluster, and waits for what it finds."""
    with ExitStack() as held:
        request, file = {}, sweep.file if sweep else None
        if sweep:  # under a name of its own, whose images are deleted afterwards
            records = held.enter_context(scratch_records(store, sweep.name))
            renamed = SweepConfig.parse(sweep.document | {"name": records.name})
            request = _sweep_request(records, renamed, None, jobs.say)
        probe = held.enter_context(store.probe()) if isinstance(store, FolderStore) else None
        return jobs.result(jobs.start(action, _common_request(action, store, probe) | request, file))


def _common_request(action: str, store: Store, probe: str | None) -> dict[str, Any]:
    """A folder of the same name on the cluster need not be the same, so the job looks for the key `probe` in it."""
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
    server = without_secrets(tracking) if tracking.startswith(("http:", "https:")) else None
    return {"action": action, "store": store.address(), "probe": probe, "tracking": server}


def _sweep_request(
    records: Records,
    sweep: SweepConfig,
    inputs: Inputs | None,
    say: Callable[[str], None],
    check_lease: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """What only this machine may have is decoded here. Data that is all on S3 is left to the cluster."""
    settings = [one for model in sweep.models.values() for one in model.space.pairwise_settings()]
    pretrained = any(one.starts_trained or one.samples for one in settings)
    if not (inputs or local_paths(sweep) or sweep.references or pretrained):
        return {"sweep": sweep.document, "staged": None}
    inputs = gathered(records, sweep, inputs)
    record_for(records, sweep, inputs)  # which refuses changed data before any is sent
    if sweep.file.keep_features:  # otherwise each node computes its own
        inputs = with_features(sweep, inputs, say)
    check_lease()
    staged = stage(records, inputs, say).staged  # with its backbones, which are among the weights
    return {"sweep": sweep.document, "staged": staged, "extras": extras_of(sweep, inputs)}
