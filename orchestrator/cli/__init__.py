"""The `jemsweep` command: arguments in, text out. The work is done in the other folders, any of which it may import.

Only the named command's module is imported, and it imports what it needs as it runs. So `status` starts at once, and
`audit` needs neither a store nor torch.
"""

import logging
import sys
from functools import cache
from importlib import import_module, metadata
from io import TextIOWrapper
from typing import Annotated

import typer

from orchestrator.terminal.console import errors
from trainables.errors import InputError, JemsweepError

# Each command and the module that has its function, in the order of `--help`.
COMMANDS = {
    **dict.fromkeys(("check", "data", "estimate", "doctor"), "planning"),
    **dict.fromkeys(("run", "submit", "resume", "finish", "train"), "running"),
    **dict.fromkeys(("list", "status", "logs", "report"), "monitoring"),
    **dict.fromkeys(("compare", "debug"), "studying"),
    **dict.fromkeys(("ui", "sync"), "tracking"),
    **dict.fromkeys(("stop", "delete"), "control"),
    **dict.fromkeys(("pull", "export"), "models"),
    **dict.fromkeys(("evaluate", "calibrate"), "scoring"),
    "predict": "predicting",
    **dict.fromkeys(("sample", "explain"), "picturing"),
    "audit": "audit",
}

app = typer.Typer(
    help="Sweep classifiers against joint energy-based models, and learn which one can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@cache
def _register(command: str) -> None:
    module = import_module(f"orchestrator.cli.{COMMANDS[command]}")
    app.command(command)(getattr(module, "list_sweeps" if command == "list" else command))


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version, and exit.")] = False) -> None:
    if version:
        print(f"jemsweep {metadata.version('jemsweep')}")
        raise typer.Exit


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 bad input, 130 interrupted."""
    for package in ("trainables", "orchestrator"):
        logging.getLogger(package).addHandler(logging.StreamHandler())
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for a name that the locale lacks
    named = [word for word in sys.argv[1:2] if word in COMMANDS]
    for command in named or COMMANDS:
        _register(command)
    try:
        app(prog_name="jemsweep")
    except (JemsweepError, OSError) as error:
        errors.print(f"Error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
