"""The command that classifies new images with a pulled model."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import (
    AllowCode,
    AsJson,
    Calibrated,
    McDropout,
    PulledFolder,
    Sensitivity,
    Specificity,
)
from orchestrator.cli.output import check_writable, print_json
from orchestrator.report.spreadsheet import write_sheet
from orchestrator.terminal.console import tell
from trainables.errors import InputError, JemsweepError


def predict(
    folder: PulledFolder,
    images: Annotated[list[str], Argument(metavar="IMAGES...", help="Image files, folders, arrays or sheets.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    review: Annotated[float, Option(min=0.005, max=0.5, help="The share of familiar images to call foreign.")] = 0.05,
    min_confidence: Annotated[float | None, Option(min=0, max=1, help="Your own threshold for `unsure`.")] = None,
    min_familiarity: Annotated[float | None, Option(help="Your own threshold for `foreign`.")] = None,
    calibrated: Calibrated = False,
    prevalence: Annotated[
        list[str] | None, Option(metavar="CLASS=P", help="How common a class is among these images.")
    ] = None,
    sensitivity: Sensitivity = None,
    specificity: Specificity = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that those two are about, if not the sweep's.")
    ] = None,
    mc_dropout: McDropout = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Classify images, and mark those that a person should look at."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)
    check_writable(out)
    if out.resolve() in [Path(path).resolve() for path in images]:
        raise InputError(f"{out} is one of the inputs. Write the predictions to another file.")

    from orchestrator.export.pulled import PulledModel, write_predictions
    from trainables.inference.policy import Options, parsed_prevalence

    options = Options(
        review=review,
        min_confidence=min_confidence,
        min_familiarity=min_familiarity,
        calibrated=calibrated,
        prevalence=parsed_prevalence(prevalence or ()),
        sensitivity=sensitivity,
        specificity=specificity,
        positive=positive,
    )
    screener = PulledModel(folder, allow_code, mc_dropout).screener(options)
    for number, threshold in screener.policy.operating_points.items():
        tell(f"{screener.model.classes[number]} is called from a probability of {threshold:.6g}.", as_json)
    counts = write_predictions(screener, images, partial(write_sheet, out))
    written = f"{counts.images:,} images, {counts.review:,} for review, {counts.unreadable:,} unreadable"
    tell(f"Wrote {out}: {written}.", as_json)
    for reason, count in counts.skipped.items():
        tell(f"Left out {count:,}: {reason}.", as_json)
    if as_json:
        print_json({"out": str(out), **asdict(counts)})
    if counts.unreadable == counts.images:
        raise JemsweepError("None of the images could be read.")
