"""The `jemsweep` command. Commands import what they need as they run, so that `--help` and `status` start at once."""

import logging
import sys
from io import TextIOWrapper

import typer

from orchestrator.cli import following, models, sweeps
from orchestrator.cli.output import errors
from trainables.errors import InputError, JemsweepError

app = typer.Typer(
    help="Sweep classifiers against joint energy-based models, and learn which one can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sweeps.run)
app.command()(sweeps.check)
app.command()(sweeps.data)
app.command("list")(following.list_sweeps)
app.command()(following.status)
app.command()(following.ui)
app.command()(models.pull)
app.command()(models.evaluate)


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 bad input, 130 interrupted."""
    logging.getLogger("trainables").addHandler(logging.StreamHandler())
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for a name that the locale lacks
    try:
        app(prog_name="jemsweep")
    except (JemsweepError, OSError) as error:
        errors.print(f"Error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
