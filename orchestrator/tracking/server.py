"""MLflow's own server, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from orchestrator.store.base import Store
from orchestrator.tracking.location import Location
from orchestrator.tracking.sync import experiments
from trainables.errors import InputError, JemsweepError


def serve(store: Store, port: int, say: Callable[[str], None]) -> None:
    """Runs the server until it is interrupted."""
    location = Location.of(store)
    if location.is_server:
        say(f"MLFLOW_TRACKING_URI names a server, which has the pages: {location.name}")
        return
    if not location.exists:
        raise InputError(f"There is no MLflow database in {location.folder}. Run a sweep first, or give its --store.")
    if _answers(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    address, shown = f"http://127.0.0.1:{port}", experiments(store)
    from orchestrator.tracking.view import links  # only now, when MLflow's calls home are switched off

    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # not an argument, where others could read a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen processes, for features that are not used here
        "PYTHONSAFEPATH": "1",  # a user's modules in the current folder must not hide the server's
        "PYTHONWARNINGS": "ignore",
        "MLFLOW_MODEL_CATALOG_URI": "",  # a price list of language models, which it would download
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level warning"]
    say(f"MLflow is starting at {address}. Ctrl-C ends it.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a shell starts background jobs deaf to SIGINT
        signal.signal(number, signal.default_int_handler)
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.3)
            if server.poll() is None:
                for line in (line for experiment in shown for line in links(address, experiment)):
                    say(line)
            if server.wait():
                raise JemsweepError("MLflow's server failed; its messages are above.")
        finally:
            if server.returncode is None:
                os.killpg(server.pid, signal.SIGTERM)  # the group made above: MLflow leaves its own child running


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
