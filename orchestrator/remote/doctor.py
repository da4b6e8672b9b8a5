"""Checks Ray, versions, the store, MLflow and GPUs as each node sees them, and says how to mend what is wrong."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orchestrator.privacy import stay_private
from orchestrator.store import open_store
from orchestrator.store.folder import FolderStore
from orchestrator.tracking.location import Location
from orchestrator.tracking.sync import experiments
from orchestrator.tune import versions
from trainables.errors import JemsweepError

Check = dict[str, Any]  # check, where, ok, detail

COMPARED = ("ray", "torch", "torchvision", "numpy", "pandas", "pydantic", "safetensors", *versions.EXTRAS)


def checked(what: str, where: str, test: Callable[[], str]) -> Check:
    """Runs one test, which returns what it found or raises what is wrong."""
    try:
        return {"check": what, "where": where, "ok": True, "detail": test()}
    except (JemsweepError, OSError) as error:
        return {"check": what, "where": where, "ok": False, "detail": str(error)}


def examine_here(uri: str, where: str) -> list[Check]:
    """Checks the store and MLflow from this process."""
    checks = [checked("store", where, partial(_try_store, uri, None))]
    return [*checks, checked("MLflow", where, partial(_try_mlflow, uri))] if checks[0]["ok"] else checks


def examine(uri: str, probe: str | None = None) -> list[Check]:
    """Checks all from the driver's machine. `probe` is an object that the user's machine has put in the store."""
    checks = examine_here(uri, "driver")
    store_works = checks[0]["ok"]
    store = open_store(uri) if store_works else FolderStore(Path())
    stay_private(store)

    from orchestrator.tune.cluster import connect

    with ExitStack() as held:
        if store_works and not probe:
            probe = held.enter_context(store.probe())
        try:
            cluster = held.enter_context(connect())
        except JemsweepError as error:
            return [*checks, {"check": "Ray", "where": "driver", "ok": False, "detail": str(error)}]
        checks.append(checked("Ray", "driver", lambda: f"{version('ray')}, with {cluster}"))
        examine_node = partial(_examine_node, uri, probe, versions.installed(COMPARED))
        for node, found in cluster.on_each_node(examine_node).items():
            if isinstance(found, JemsweepError):
                found = [{"check": "Ray", "ok": False, "detail": f"{found} Give every node the same image."}]
            checks += [check | {"where": node} for check in found]
    return checks


def examine_cluster(address: str, uri: str, say: Callable[[str], None]) -> list[Check]:
    """Checks from this machine, and then from the cluster's head by a job."""
    from orchestrator.remote.submit import ask
    from orchestrator.tune.jobs_api import Jobs

    checks = examine_here(uri, "this machine")
    try:
        jobs = Jobs(address, say)
        checks.append(checked("Jobs API", "this machine", lambda: f"Ray {jobs.ray_version} at {jobs.address}"))
        checks.append(checked("versions", "head", partial(jobs.inventory.compared, COMPARED)))
        return checks + (ask("doctor", jobs, open_store(uri)) if checks[0]["ok"] else [])
    except JemsweepError as error:
        return [*checks, {"check": "Ray", "where": "this machine", "ok": False, "detail": str(error)}]


def _examine_node(uri: str, probe: str | None, drivers: dict[str, str]) -> list[Check]:
    from orchestrator.remote.gpu_check import check_gpus
    from orchestrator.tune.cluster import gpus_here

    tests: dict[str, Callable[[], str]] = {
        "versions": partial(_compare, drivers),
        "store": partial(_try_store, uri, probe),
        "GPUs": partial(check_gpus, gpus_here()),
    }
    return [checked(what, "", test) for what, test in tests.items()]


def _compare(drivers: dict[str, str]) -> str:
    own = versions.installed(COMPARED)
    if differing := versions.differing(own, drivers):
        raise JemsweepError(f"It has {'; '.join(differing)}. Give every node the driver's image.")
    named = [f"{name} {own[name]}" for name in ("torch", *versions.EXTRAS) if name in drivers]
    return f"as the driver's: {', '.join(named)}"


def _try_store(uri: str, probe: str | None) -> str:
    store = open_store(uri)
    if probe:
        store.check_seen(probe)
    try:
        with store.probe() as key:
            read = store.read(key)
            store.delete(key)
            gone = store.read(key) is None
            created, overwritten = store.create(key, b"first"), store.create(key, b"second")
    except JemsweepError as error:
        raise JemsweepError(f"{error} It must allow writing, reading and deleting.") from None
    if read != b"probe" or not gone or not created:
        raise JemsweepError(f"{store.address()} does not show at once what was written or deleted. Use another server.")
    if overwritten:
        raise JemsweepError("The server ignores If-None-Match, so two drivers could run one sweep. Upgrade it.")
    return f"{store.address()}: wrote, read and deleted, and a conditional write holds"


def _try_mlflow(uri: str) -> str:
    store = open_store(uri)
    experiments(store)
    location = Location.of(store)
    return location.name if location.exists else f"{location.name}, to be made. Set MLFLOW_TRACKING_URI for a server"
