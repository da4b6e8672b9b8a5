"""Commands that start a driver, here or on a cluster: run, submit, resume, finish and train."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from orchestrator.cli.options import Address, AsJson, Overrides, StoreUri, SweepName, SweepSource, Verbose
from orchestrator.cli.output import print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import command, errors, tell
from orchestrator.terminal.status import print_outcome
from trainables.errors import JemsweepError

if TYPE_CHECKING:
    from orchestrator.driver.log import Listener

AcceptCode = Annotated[
    bool, Option("--accept-code", help="Go on although your own code has changed. That is recorded as a change.")
]


def run(
    source: SweepSource,
    overrides: Overrides = None,
    accept_code: AcceptCode = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Run a sweep. Run again, it resumes, with whatever you have changed."""
    from orchestrator.remote import launch

    _show(
        lambda to: launch.run(source, overrides or (), open_store(store), to, None, verbose, accept_code),
        store,
        as_json,
    )


def submit(
    source: SweepSource,
    address: Annotated[str, Option(metavar="URL", help="A Ray cluster's dashboard, as http://HEAD:8265.")],
    overrides: Overrides = None,
    accept_code: AcceptCode = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Hand a sweep to a Ray cluster, and return once it has begun."""
    from orchestrator.remote import launch

    _show(
        lambda to: launch.run(source, overrides or (), open_store(store), to, address, False, accept_code),
        store,
        as_json,
    )


def resume(
    name: SweepName,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Give failed trials another try.")] = False,
    accept_code: AcceptCode = False,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Go on with a sweep, on the cluster to which it was submitted."""
    from orchestrator.remote import launch

    records = records_of(name, store)
    _show(lambda to: launch.resume(records, to, address, retry_failed, verbose, accept_code), store, as_json)


def finish(
    name: SweepName,
    winners: Annotated[
        list[str] | None,
        Option("--winner", metavar="TRIAL", help="Make this trial its model's winner. `auto` undoes that."),
    ] = None,
    accept_code: AcceptCode = False,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """End a sweep with what it has: pick the winners, test them and write the report."""
    from orchestrator.remote import launch

    _show(lambda to: launch.finish(records_of(name, store), to, address, winners or (), accept_code), store, as_json)


def train(
    name: SweepName,
    new: Annotated[str, Option("--as", help="The new sweep's name.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As in epochs=100.")] = None,
    model: Annotated[str | None, Option(help="Whose winner to train on.")] = None,
    trial: Annotated[str | None, Option(metavar="ID", help="Train this trial on, and not a winner.")] = None,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Train a winner on, with its optimiser and replay buffer, as a new sweep of one trial."""
    from orchestrator.remote import launch

    records = records_of(name, store)
    _show(lambda to: launch.train(records, new, overrides or (), to, model, trial, address, verbose), store, as_json)


def _show(launching: Callable[["Listener"], dict[str, Any]], store: str, as_json: bool) -> None:
    """Shows a sweep as it runs and how it has ended, and exits with the status that goes with that."""
    from orchestrator.terminal.live import Display

    with redirect_stdout(sys.stderr) if as_json else nullcontext(), Display(errors) as display:
        summary = launching(display)
    if "job" in summary:
        name = summary["name"]
        follow = command("logs", name, "--follow", store=store)
        tell(f"The sweep {name} is with the cluster, and no longer needs this machine.\nNext: {follow}", as_json)
    elif not as_json:
        print_outcome(summary, store)
    if as_json:
        print_json(summary)
    if summary.get("state") == "failed":
        raise JemsweepError(summary["reason"])
    if summary.get("state") == "stopped":
        raise Exit(130)
