"""Commands that end a sweep or a trial: stop and delete."""

from typing import Annotated

from typer import Abort, Option, confirm

from orchestrator.cli.options import AsJson, StoreUri, SweepName
from orchestrator.cli.output import print_json, records_of
from orchestrator.store import DEFAULT_STORE
from orchestrator.terminal.console import command, say, tell
from trainables.errors import InputError


def stop(
    name: SweepName,
    trial: Annotated[str | None, Option(metavar="ID", help="End this trial for good, and let the sweep go on.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Stop a sweep once its running trials have saved their work."""
    from orchestrator.search import summary
    from orchestrator.sweep import control

    records = records_of(name, store)
    if trial:
        halted = control.halt(records, trial)
        tell(f"{trial} {'is ending, and keeps its best epoch' if halted else 'had ended already'}.", as_json)
    else:
        state = control.stop(records, say)
        goes_on = f" `{command('resume', name, store=store)}` goes on." if state == "stopped" else ""
        tell(f"The sweep {name} is {state}.{goes_on}", as_json)
    if as_json:
        print_json(summary.status(records))


def delete(
    name: SweepName,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    skip: Annotated[bool, Option("--skip-unreachable", help="Leave runs in an MLflow that does not answer.")] = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Remove a sweep from the store and from MLflow."""
    from orchestrator.sweep import control

    records = records_of(name, store)
    control.check_deletable(records)
    try:
        agreed = yes or confirm(f"Delete {records.store.address(name)} and its MLflow runs, for good?", err=True)
    except Abort:
        raise InputError("There was no answer, so nothing was deleted. --yes deletes without asking.") from None
    warnings: list[str] = []
    runs = control.delete(records, warnings.append, skip) if agreed else 0
    tell(f"Deleted {name}, and {runs} MLflow runs." if agreed else "Nothing was deleted.", as_json)
    for warning in warnings:
        tell(f"Warning: {warning}", as_json)
    if as_json:
        print_json({"name": name, "deleted": agreed, "runs": runs, "warnings": warnings})
