"""Commands that look at sweeps, from any machine that sees the store: list, status, logs and report."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli.options import AsJson, StoreUri, SweepName
from orchestrator.cli.output import check_writable, print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import results, tell
from orchestrator.terminal.tables import print_outcome, table, trials_table
from trainables.errors import JemsweepError


def list_sweeps(store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """List the sweeps in the store."""
    from orchestrator.records.sweep import Records, sweep_names
    from orchestrator.search import summary
    from orchestrator.sweep.control import holds_only_staged_data
    from search_spaces.schema import NAME

    opened, sweeps = open_store(store), []
    names = sweep_names(opened)
    for name in names:
        try:
            one = summary.status(Records(opened, name))
        except JemsweepError:  # `status` says why; the others are still worth listing
            one = {"state": "unreadable", "trials": [], "best": {}}
        sweeps.append({"name": name, "state": one["state"], "trials": len(one["trials"]), "best": one["best"]})
    for name in opened.folders():
        if name not in names and re.fullmatch(NAME, name) and holds_only_staged_data(Records(opened, name)):
            sweeps.append({"name": name, "state": "data only", "trials": 0, "best": {}})
    if as_json:
        print_json(sweeps)
    elif not sweeps:
        results.print(f"There are no sweeps in {opened.address()}. `jemsweep run demo` makes one.", soft_wrap=True)
    else:
        rows = table("sweep", "state", "best", "trials", text=3)
        for one in sweeps:
            rows.add_row(one["name"], one["state"], ", ".join(one["best"].values()), str(one["trials"]))
        results.print(rows)


def status(name: SweepName, store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Show a sweep's trials, restarts and winners."""
    from orchestrator.search import summary

    seen = summary.status(records_of(name, store))
    if as_json:
        print_json(seen)
        return
    results.print(trials_table(seen["trials"], seen["best"], with_settings=True))
    for trial in seen["trials"]:
        for line in (*trial["restart_log"], *([trial["reason"]] if trial["reason"] else [])):
            results.print(f"{trial['id']}: {line}", soft_wrap=True)
    print_outcome(seen, store)
    if seen["reason"]:
        results.print(seen["reason"], soft_wrap=True)


def logs(
    name: SweepName,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until its driver has ended.")] = False,
    trial: Annotated[str | None, Option(metavar="ID", help="Only this trial's lines.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Show what a sweep's drivers have said."""
    from orchestrator.driver.log import read_log

    lines = read_log(records_of(name, store), follow, trial)
    if as_json:
        print_json({"lines": list(lines)})
    for line in lines:
        tell(line)


def report(
    name: SweepName,
    out: Annotated[
        Path | None, Option(help="The HTML file; NAME.html if left out. The CSV go in a folder beside it.")
    ] = None,
    images: Annotated[bool, Option(help="Show patients' images and file names.")] = True,
    sensitivity: Annotated[
        float, Option(min=0.01, max=1, help="Each class's threshold reaches it on validation data.")
    ] = 0.9,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Write the report as one HTML file, also while the sweep runs."""
    records = records_of(name, store)
    record = records.read_sweep()
    out = out or Path(f"{name}.html")
    check_writable(out)

    from orchestrator.report.page import Report
    from orchestrator.report.results import Results

    made = Report(Results(records, record, records.read_trials().values(), sensitivity))
    folder = Path(f"{out.with_suffix('')}-tables")
    out.write_bytes(made.html(images))
    folder.mkdir(exist_ok=True)
    sheets = made.sheets()
    for file, text in sheets.items():
        (folder / file).write_bytes(text)
    tell(f"Wrote {out}, and its tables in {folder}.", as_json)
    if as_json:
        print_json({"report": str(out), "tables": [str(folder / file) for file in sheets]})
