"""MLflow's own server, on loopback."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing

from orchestrator.records.storage import sweep_names
from orchestrator.store.base import Store
from orchestrator.tracking.failures import damaged, explained
from orchestrator.tracking.location import Location
from orchestrator.tracking.sync import experiments, sync_store
from trainables.errors import InputError, JemsweepError


def serve(store: Store, port: int, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """Fills MLflow from the store, and runs the server until it is interrupted."""
    location = Location.of(store)
    if location.is_server:
        experiments(store)  # which raises if it does not answer
        sync_store(store, warn)
        say("MLFLOW_TRACKING_URI names a server, which has the pages.")
        say(_links(store, location.name) if location.uri.startswith("http") else location.name)
        return
    _check_port(port)
    _check_database(location)
    sync_store(store, warn)
    if not location.exists:
        raise InputError(f"There is no MLflow database in {location.folder}. Run a sweep first, or give its --store.")
    _check_port(port)  # again, since a sync takes time
    links = _links(store, f"http://127.0.0.1:{port}")
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # not an argument, where others could read a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen processes, for features that are not used here
        "PYTHONSAFEPATH": "1",  # a user's modules in the current folder must not hide the server's
        "PYTHONWARNINGS": "ignore",
        "MLFLOW_MODEL_CATALOG_URI": "",  # a price list of language models, which it would download
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level warning"]
    say(f"MLflow is starting on port {port}. Ctrl-C ends it.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a shell starts background jobs deaf to SIGINT
        signal.signal(number, signal.default_int_handler)
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.3)
            if server.poll() is None:
                say(links)
            if server.wait():
                raise JemsweepError("MLflow's server failed; its messages are above.")
        finally:
            if server.returncode is None:
                os.killpg(server.pid, signal.SIGTERM)  # the group made above: MLflow leaves its own child running


def _links(store: Store, server: str) -> str:
    found = experiments(store)
    from orchestrator.tracking.view import links  # only now, when MLflow's calls home are switched off

    return "\n".join(links(server.rstrip("/"), found, sweep_names(store)))


def _check_port(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(f"Port {port} is in use, or not open to you. Choose another with --port.") from None


def _check_database(location: Location) -> None:
    """Reads all of it, since MLflow would start on one that is damaged in part, and then fail page by page."""
    if location.is_private and location.database.is_file():
        try:
            with closing(sqlite3.connect(location.database)) as database:
                is_whole = database.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except sqlite3.Error as error:
            raise JemsweepError(explained(location, error)) from None
        if not is_whole:
            raise JemsweepError(damaged(location))


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
