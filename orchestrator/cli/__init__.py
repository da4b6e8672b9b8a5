"""The `jemsweep` command: arguments in, text out. The work is done in the other folders, any of which it may import.

Commands import what they need as they run, so that `--help` and `status` start at once.
"""

import logging
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from orchestrator.cli import control, models, monitoring, planning, running, tracking
from orchestrator.terminal.console import errors
from trainables.errors import InputError, JemsweepError

app = typer.Typer(
    help="Sweep classifiers against joint energy-based models, and learn which one can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(planning.check, planning.data, planning.estimate, planning.doctor),
    *(running.run, running.submit, running.resume, running.finish, running.train),
    *(monitoring.list_sweeps, monitoring.status, monitoring.logs, monitoring.report),
    *(tracking.ui, tracking.sync),
    *(control.stop, control.delete),
    *(models.pull, models.evaluate, models.predict, models.sample),
):
    app.command(command.__name__.removesuffix("_sweeps"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jemsweep {version('jemsweep')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version, and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 bad input, 130 interrupted."""
    for package in ("trainables", "orchestrator"):
        logging.getLogger(package).addHandler(logging.StreamHandler())
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for a name that the locale lacks
    try:
        app(prog_name="jemsweep")
    except (JemsweepError, OSError) as error:
        errors.print(f"Error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
