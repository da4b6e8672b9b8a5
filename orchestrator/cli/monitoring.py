"""Commands that look at sweeps, from any machine that sees the store: list, status, logs and report."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli.options import AsJson, StoreUri, SweepName
from orchestrator.cli.output import check_writable, print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import errors, results, tell, warn
from orchestrator.terminal.tables import table


def list_sweeps(store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """List the sweeps in the store."""
    from orchestrator.sweep.listing import listing

    opened = open_store(store)
    sweeps = listing(opened)
    if as_json:
        print_json(sweeps)
    elif not sweeps:
        results.print(f"There are no sweeps in {opened.address()}. `jemsweep run demo` makes one.", soft_wrap=True)
    else:
        rows = table("sweep", "state", "best", "trials done", text=3)
        for one in sweeps:
            done = f"{one['done']} of {one['planned']}" if one["planned"] else ""
            rows.add_row(one["name"], one["state"], ", ".join(one["best"].values()), done)
        results.print(rows)


def status(
    name: SweepName,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it fresh until the sweep ends.")] = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Show how far a sweep is, with its trials, restarts and winners."""
    from orchestrator.records.watching import Watcher
    from orchestrator.search import summary
    from orchestrator.terminal import live
    from orchestrator.terminal.status import print_status

    records = records_of(name, store)
    read = partial(summary.status, records)
    seen = live.watch(partial(Watcher(records, warn).look, read), errors if as_json else results) if watch else read()
    if as_json:
        print_json(seen)
    else:
        print_status(seen, store)


def logs(
    name: SweepName,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until its driver has ended.")] = False,
    trial: Annotated[str | None, Option(metavar="ID", help="Only this trial's lines.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Show what a sweep's drivers have said."""
    from orchestrator.driver.log import read_log

    lines = read_log(records_of(name, store), follow, trial, warn)
    if as_json:
        print_json({"lines": list(lines)})
    for line in lines:
        tell(line)


def report(
    name: SweepName,
    out: Annotated[
        Path | None, Option(help="The HTML file; NAME.html if left out. The CSV go in a folder beside it.")
    ] = None,
    tables: Annotated[
        Path | None,
        Option(metavar="DIR", help="For a paper: every table as CSV and LaTeX, every plot as PDF, and the methods."),
    ] = None,
    images: Annotated[bool, Option(help="Show patients' images and file names.")] = True,
    sensitivity: Annotated[
        float | None, Option(help="Each class's threshold reaches it on validation data; 0.9 if left out.")
    ] = None,
    specificity: Annotated[float | None, Option(help="Or each threshold reaches this, in place of that.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Write the report as one HTML file, also while the sweep runs."""
    from orchestrator.records.lease import begun_sweep

    records = records_of(name, store)
    begun_sweep(records)  # refuses an unknown name
    out = out or Path(f"{name}.html")
    check_writable(out)

    from orchestrator.report.page import write_report

    folder = tables or Path(f"{out.with_suffix('')}-tables")
    files = write_report(records, out, folder, images, sensitivity, specificity, for_paper=bool(tables), warn=warn)
    tell(f"Wrote {out}, and its tables in {folder}.", as_json)
    if as_json:
        print_json({"report": str(out), "tables": [str(file) for file in files]})
