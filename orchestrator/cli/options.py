"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SweepSource = Annotated[
    str, Argument(metavar="SWEEP", help="A sweep file, a stored sweep's name, or a preset such as transfer or demo.")
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Replaces a key's value, as in search.trials=4.")
]
SweepName = Annotated[str, Argument(metavar="NAME", help="The sweep's name.")]
PulledFolder = Annotated[Path, Argument(metavar="DIR", help="A pulled model.")]
StoreUri = Annotated[str, Option("--store", envvar="JEMSWEEP_STORE", help="A folder, or s3://BUCKET/PREFIX.")]
AsJson = Annotated[bool, Option("--json", help="One JSON document on standard output, and all else on standard error.")]
Verbose = Annotated[bool, Option("--verbose", help="Show what Ray and the workers log.")]
Address = Annotated[
    str | None, Option(metavar="URL", help="A Ray cluster's dashboard, as http://HEAD:8265; or `local`.")
]
AllowCode = Annotated[bool, Option("--allow-code", help="Import the user's own code that the model names.")]
McDropout = Annotated[int | None, Option(metavar="T", min=2, max=10_000, help="Keep dropout on, and average T passes.")]
Calibrated = Annotated[bool, Option("--calibrated", help="Apply the calibration that is stored with the model.")]
Sensitivity = Annotated[float | None, Option(help="Set the threshold that finds this share of the cases.")]
Specificity = Annotated[float | None, Option(help="Or the one that clears this share of the others.")]
