"""Commands that hold a pulled model against labelled images: evaluate and calibrate."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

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
from orchestrator.terminal.console import command, tell
from trainables.errors import InputError

DataStore = Annotated[
    str | None, Option("--store", envvar="JEMSWEEP_STORE", help="Which has its data, if not its sweep's.")
]
Labels = Annotated[
    list[str] | None,
    Option(metavar="THEIRS=OURS", help="Matches a class of --data to the model's. May be repeated."),
]


def evaluate(
    folder: PulledFolder,
    split: Annotated[Literal["val", "test"], Option(help="Which part of its data to score.")] = "test",
    data: Annotated[str | None, Option(metavar="PATH", help="Where its data is now, or another labelled set.")] = None,
    labels: Labels = None,
    ood: Annotated[list[str] | None, Option(metavar="NAME=PATH", help="A further OOD set.")] = None,
    predictions: Annotated[Path | None, Option(help="Write a row for each image to this CSV file.")] = None,
    calibrated: Calibrated = False,
    sensitivity: Sensitivity = None,
    specificity: Specificity = None,
    mc_dropout: McDropout = None,
    allow_code: AllowCode = False,
    store: DataStore = None,
    as_json: AsJson = False,
) -> None:
    """Score a pulled model."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)
    check_writable(predictions)
    matches, added = _matches(labels or ()), dict(map(_named_path, ood or ()))

    from orchestrator.export.pulled import PulledModel
    from orchestrator.export.scoring import ScoringOptions, score
    from orchestrator.terminal.evaluation import show_scoring

    options = ScoringOptions(
        split=split,
        data=data,
        labels=matches,
        ood=added,
        calibrated=calibrated,
        sensitivity=sensitivity,
        specificity=specificity,
    )
    pulled = PulledModel(folder, allow_code, mc_dropout, store)
    found = score(pulled, options)
    if predictions:
        write_sheet(predictions, found.rows())
    show_scoring(found, pulled, options, as_json)
    if as_json:
        print_json({"metrics": found.metrics, "intervals": found.intervals, "thresholds": found.called_from})


def calibrate(
    folder: PulledFolder,
    data: Annotated[str, Option(metavar="PATH", help="Labelled images from where the model is to be used.")],
    to: Annotated[Path, Option(help="The folder to write.")],
    labels: Labels = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Fit a pulled model's calibration and thresholds again on a site's own images, with no training."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)
    matches = _matches(labels or ())

    from orchestrator.export.pulled import PulledModel
    from orchestrator.export.site_calibration import calibrate_for_site

    done = calibrate_for_site(PulledModel(folder, allow_code), data, to, matches)
    tell(f"Wrote {to}, with thresholds from {done.images:,} images. Its calibration: {done.calibration}.", as_json)
    if "ece" in done.after:
        tell(
            f"On these images the ECE was {done.before['ece']:.3f}, and is now {done.after['ece']:.3f}. "
            "That flatters it, since it was fitted on them: check it on others with `evaluate --data`.",
            as_json,
        )
    tell(f"Next: {command('predict', str(to), 'IMAGES', '--calibrated', '--out', 'predictions.csv')}", as_json)
    if as_json:
        print_json({"path": str(to), **asdict(done)})


def _matches(options: Iterable[str]) -> dict[str, str]:
    """From texts such as `THEIRS=OURS`, several of those joined by commas, or a sweep file's `{THEIRS: OURS}`."""
    found: dict[str, str] = {}
    for option in options:
        sign, text = (":", option.strip("{}")) if option.startswith("{") else ("=", option)
        for pair in text.split(",") if text.count(sign) > 1 else [text]:
            theirs, _, ours = (part.strip(" \"'") for part in pair.partition(sign))
            if not theirs or not ours:
                raise InputError(f"--labels is written THEIRS=OURS, as in --labels NORMAL=healthy, not {option!r}.")
            if found.setdefault(theirs, ours) != ours:
                raise InputError(f"--labels leads {theirs!r} to two classes.")
    return found


def _named_path(option: str) -> tuple[str, str]:
    from search_spaces.schema import check_name

    name, _, path = option.partition("=")
    if not path:
        raise InputError(f"--ood is written NAME=PATH, as in --ood breast=breastmnist.npz, not {name!r}.")
    check_name(name, "--ood")
    return name, path
