"""Commands that start a driver, here or on a cluster: run, submit, resume, finish and train."""

import sys
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from orchestrator.cli.options import Address, AsJson, Overrides, StoreUri, SweepName, SweepSource, Verbose
from orchestrator.cli.output import print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import command, say, tell
from orchestrator.terminal.tables import print_outcome
from trainables.errors import JemsweepError

if TYPE_CHECKING:
    from orchestrator.inputs.loading import Inputs
    from search_spaces.schema import Sweep


def run(
    source: SweepSource,
    overrides: Overrides = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Run a sweep. Run again, it resumes."""
    from orchestrator.records.sweep import sweep_for

    _launch(sweep_for(source, overrides or (), open_store(store)), None, store, as_json, verbose=verbose)


def submit(
    source: SweepSource,
    address: Annotated[str, Option(metavar="URL", help="A Ray cluster's dashboard, as http://HEAD:8265.")],
    overrides: Overrides = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Hand a sweep to a Ray cluster, and return once it has begun."""
    from orchestrator.records.sweep import sweep_for

    _launch(sweep_for(source, overrides or (), open_store(store)), None, store, as_json, address)


def resume(
    name: SweepName,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Give failed trials another try.")] = False,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Go on with a sweep, on the cluster to which it was submitted."""
    _resume(name, store, as_json, address, retry_failed=retry_failed, verbose=verbose)


def finish(name: SweepName, address: Address = None, store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """End a sweep with what it has: pick the winners, test them and write the report."""
    from orchestrator.records import lease
    from orchestrator.search import summary
    from orchestrator.sweep import control

    records = records_of(name, store)
    if lease.live_holder(records):
        say("Waiting for its driver to test the winners and write the report.")
        control.order_and_wait(records, lease.FINISH)
    if records.read_sweep().state == "finished":
        _show(summary.status(records), store, as_json)
    else:
        _resume(name, store, as_json, address, finish=True)


def train(
    name: SweepName,
    new: Annotated[str, Option("--as", help="The new sweep's name.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As in epochs=100.")] = None,
    model: Annotated[str | None, Option(help="Whose winner to train on.")] = None,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Train a winner on, with its optimiser and replay buffer, as a new sweep of one trial."""
    from orchestrator.sweep.continue_training import continue_training

    sweep, inputs = continue_training(records_of(name, store), model, new, overrides or ())
    _launch(sweep, inputs, store, as_json, address, verbose=verbose)


def _resume(name: str, store: str, as_json: bool, address: str | None, **options: bool) -> None:
    from orchestrator.inputs.staging import local_paths, reachable_inputs
    from orchestrator.records.lease import refuse_if_held

    records = records_of(name, store)
    record = records.read_sweep()
    refuse_if_held(records, say)
    sweep = record.sweep
    inputs = reachable_inputs(records, sweep) if local_paths(sweep) else None
    _launch(sweep, inputs, store, as_json, address or record.address, **options)


def _launch(
    sweep: "Sweep", inputs: "Inputs | None", store: str, as_json: bool, address: str | None = None, **options: bool
) -> None:
    """Runs the sweep here and shows its outcome, or hands it to the cluster at `address`."""
    from orchestrator.remote.submit import submit
    from orchestrator.sweep.run import Start, run_sweep
    from orchestrator.terminal.console import errors
    from orchestrator.terminal.live import Display

    start = Start(address=None if address == "local" else address, **options)
    if start.address:
        job = submit(sweep, open_store(store), start, say, inputs)
        follow = command("logs", sweep.name, "--follow", store=store)
        tell(f"The sweep {sweep.name} is with the cluster, and no longer needs this machine.\nNext: {follow}", as_json)
        if as_json:
            print_json({"name": sweep.name, "address": start.address, "job": job})
        return
    with redirect_stdout(sys.stderr) if as_json else nullcontext(), Display(errors) as display:
        summary = run_sweep(sweep, open_store(store), display, start, inputs)
    _show(summary, store, as_json)


def _show(summary: dict[str, Any], store: str, as_json: bool) -> None:
    """Prints how a sweep has ended, and exits with the status that goes with it."""
    if as_json:
        print_json(summary)
    else:
        print_outcome(summary, store)
    if summary["state"] == "failed":
        raise JemsweepError(summary["reason"])
    if summary["state"] == "stopped":
        raise Exit(130)
