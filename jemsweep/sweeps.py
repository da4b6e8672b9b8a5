"""Running sweeps, and finding them in a store."""

import pandas as pd

from jemsweep.arguments import Source, Where, source_of, store_at
from jemsweep.stored import Sweep, launched
from orchestrator.records.storage import Records
from orchestrator.search.summary import status


def run(
    sweep: Source, *overrides: str, store: Where | None = None, verbose: bool = False, accept_code: bool = False
) -> Sweep:
    """Runs a file, a dict, a preset or a stored sweep, with `KEY=VALUE` overrides. One that has started goes on.

    With `accept_code` it does so although your own code has changed.
    """
    from orchestrator.remote import launch

    opened = store_at(store)
    return launched(opened, lambda to: launch.run(source_of(sweep), overrides, opened, to, None, verbose, accept_code))


def submit(
    sweep: Source, *overrides: str, address: str, store: Where | None = None, accept_code: bool = False
) -> Sweep:
    """Hands a sweep to the Ray cluster whose dashboard is at `address`, and returns once it has begun."""
    from orchestrator.remote import launch

    opened = store_at(store)
    return launched(opened, lambda to: launch.run(source_of(sweep), overrides, opened, to, address, False, accept_code))


def open_sweep(name: str, store: Where | None = None) -> Sweep:
    """A sweep that is in the store, running or not."""
    records = Records(store_at(store), name)
    status(records)  # which raises if there is none
    return Sweep(records)


def list_sweeps(store: Where | None = None) -> pd.DataFrame:
    """A row for each sweep of the store, by its name."""
    from orchestrator.sweep.listing import listing

    columns = ["name", "state", "best", "done", "planned", "trials"]
    return pd.DataFrame(listing(store_at(store)), columns=columns).set_index("name")
