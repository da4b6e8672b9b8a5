"""Commands that look into trials more closely: compare and debug."""

import sys
import traceback
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from orchestrator.audit.options import AuditOptions, Scale
from orchestrator.cli.options import AsJson, StoreUri, SweepName
from orchestrator.cli.output import check_writable, print_json, records_of
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import say, tell


def compare(
    names: Annotated[
        list[str], Argument(metavar="A B...", help="Each is SWEEP, SWEEP/MODEL, SWEEP/TRIAL or a file of predictions.")
    ],
    out: Annotated[Path | None, Option(help="Also write it to this .html, .csv or .json file.")] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The positive class, if not each sweep's.")] = None,
    probability: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A file's probabilities, as for audit.")
    ] = None,
    on: Annotated[str | None, Option(metavar="COLUMN", help="The column of a file that names the images.")] = None,
    scale: Annotated[Scale | None, Option(help="What a file's numbers are, if they do not show it.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Set sweeps, trials or files of predictions side by side, with paired differences."""
    options = AuditOptions.among(locals())
    from orchestrator.audit.run import named
    from orchestrator.report.side_by_side import check_out, write_comparison
    from orchestrator.sweep.compare import compare as side_by_side
    from orchestrator.sweep.compare import names_a_file
    from orchestrator.terminal.comparison import print_comparison

    files = [Path(name) for name in names if names_a_file(name)]
    if out:
        check_writable(out)
        check_out(out, files)
    opened = open_store(store)
    found = side_by_side([(opened, name) for name in names if not names_a_file(name)], named(files), options)
    if as_json:
        print_json(found)
    else:
        print_comparison(found)
    if out:
        write_comparison(found, out)
        tell(f"Wrote {out}.", as_json)


def debug(
    name: SweepName,
    trial: Annotated[str, Option(metavar="ID", help="The trial to run.")],
    epochs: Annotated[int | None, Option(min=1, help="Stop after this many epochs.")] = None,
    from_start: Annotated[bool, Option("--from-start", help="Leave its checkpoints aside.")] = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Run one trial in this process, for a debugger. Nothing is stored."""
    from orchestrator.sweep.debug import debug_trial

    records = records_of(name, store)
    try:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            outcome = debug_trial(records, trial, say, epochs, from_start)
    except OSError:  # it may come from the user's code, and `main` would hide where
        traceback.print_exc()
        raise Exit(1) from None
    if as_json:
        print_json(outcome)
