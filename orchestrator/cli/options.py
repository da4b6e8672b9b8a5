"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

DEFAULT_STORE = "sweeps"

SweepSource = Annotated[str, Argument(metavar="SWEEP", help="A sweep file, or a preset: demo, xray or chexpert.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Replaces a key's value, as in search.trials=4.")
]
SweepName = Annotated[str, Argument(metavar="NAME", help="The sweep's name.")]
StoreUri = Annotated[str, Option("--store", envvar="JEMSWEEP_STORE", help="A folder, or s3://BUCKET/PREFIX.")]
AsJson = Annotated[bool, Option("--json", help="One JSON document on standard output, and all else on standard error.")]
