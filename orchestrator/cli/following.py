"""Commands that look at sweeps, from any machine that sees the store: list, status and ui."""

from typing import Annotated

from typer import Option

from orchestrator.cli.options import DEFAULT_STORE, AsJson, StoreUri, SweepName
from orchestrator.cli.output import print_json, results
from orchestrator.cli.tables import print_outcome, table, trials_table
from orchestrator.store import open_store
from trainables.errors import JemsweepError


def list_sweeps(store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """List the sweeps in the store."""
    from orchestrator import summary
    from orchestrator.records import Records, sweep_names

    opened, sweeps = open_store(store), []
    for name in sweep_names(opened):
        try:
            one = summary.status(Records(opened, name))
        except JemsweepError:  # `status` says why; the others are still worth listing
            one = {"state": "unreadable", "trials": [], "best": {}}
        sweeps.append({"name": name, "state": one["state"], "trials": len(one["trials"]), "best": one["best"]})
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
    from orchestrator import summary
    from orchestrator.records import Records

    seen = summary.status(Records(open_store(store), name))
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


def ui(
    store: StoreUri = DEFAULT_STORE,
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
) -> None:
    """Serve MLflow's pages for the store's sweeps."""
    from orchestrator.tracking.server import serve

    serve(open_store(store), port, lambda line: results.print(line, soft_wrap=True))
