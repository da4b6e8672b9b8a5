"""What a submitted job runs on the cluster's head: the request that `submit` sent along with the code."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from orchestrator.inputs.loading import Inputs
from orchestrator.inputs.staging import staged_inputs
from orchestrator.records.lease import Holder
from orchestrator.records.origin import Origin
from orchestrator.records.storage import Records
from orchestrator.remote.doctor import examine
from orchestrator.remote.sealing import unsealed
from orchestrator.store import open_store
from orchestrator.sweep.begin import Start
from orchestrator.sweep.estimate import estimate_sweep
from orchestrator.sweep.gather import gathered
from orchestrator.sweep.run import run_sweep
from orchestrator.sweep.starting import starting
from orchestrator.terminal.live import Display
from orchestrator.tune.jobs_api import ANSWER, REQUEST
from search_spaces.schema import SweepConfig
from trainables.errors import InputError, JemsweepError


def answer(request: dict[str, Any]) -> Any:
    """Does what the request asks: `doctor`, `estimate` or `run`."""
    if request["tracking"]:  # the head's own setting comes first: it may know the server by another name
        os.environ.setdefault("MLFLOW_TRACKING_URI", request["tracking"])
    if request["action"] == "doctor":
        return examine(request["store"], request["probe"])
    store = open_store(request["store"])
    if request["probe"]:
        store.check_seen(request["probe"])
    sweep = SweepConfig.parse(request["sweep"] | {"notify": unsealed(store, request.get("notify"))})
    records = Records(store, sweep.name)
    display = Display(Console(markup=False, emoji=False, highlight=False))
    if request["action"] == "estimate":
        return estimate_sweep(sweep, store, _staged(records, request) or gathered(records, sweep), display.say)
    start = Start(**request["start"] | {"origin": Origin(**request["start"]["origin"])})
    with starting(records, sweep.file.timeouts.lease, submitted=Holder(**request["lease"])) as lease:
        summary = run_sweep(sweep, lease, display, start, _staged(records, request))
    if summary["state"] == "failed":
        raise JemsweepError(summary["reason"])
    return summary["state"]


def _staged(records: Records, request: dict[str, Any]) -> Inputs | None:
    """The very inputs that were sent with the request. None if the cluster is to read them itself."""
    inputs = staged_inputs(records, request["staged"])
    if request["staged"] and not inputs:
        store = records.store.address()
        raise InputError(f"{store} is not the store that the data was put in. Check AWS_ENDPOINT_URL there.")
    return inputs


if __name__ == "__main__":
    sent = json.loads(Path(REQUEST).read_text())
    os.chdir("/")  # Ray deletes the job's folder and unpacks it anew when another node starts on this machine
    try:
        print(ANSWER + json.dumps({"result": answer(sent)}), flush=True)
    except (JemsweepError, OSError) as error:
        print(ANSWER + json.dumps({"error": str(error), "bad_input": isinstance(error, InputError)}), flush=True)
        sys.exit(1)
