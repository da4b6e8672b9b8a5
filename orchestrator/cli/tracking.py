"""Commands for MLflow: sync and ui."""

from typing import Annotated

from typer import Option

from orchestrator.cli.options import AsJson, StoreUri, SweepName
from orchestrator.cli.output import print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import say, tell


def sync(name: SweepName, store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Fill MLflow from the store, and bring back runs and models that were deleted there."""
    from orchestrator.tracking.sync import sync_sweep

    runs = sync_sweep(records_of(name, store))
    tell("Its driver is filling this MLflow already." if runs is None else f"MLflow has its {runs} runs.", as_json)
    if as_json:
        print_json({"name": name, "runs": runs})


def ui(
    store: StoreUri = DEFAULT_STORE,
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
) -> None:
    """Fill MLflow from the store, and serve its pages."""
    from orchestrator.tracking.server import serve

    serve(open_store(store), port, tell, say)
