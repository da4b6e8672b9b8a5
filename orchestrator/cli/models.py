"""Commands for a trained model: pull, evaluate, predict, calibrate, export and sample."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from orchestrator.cli.options import AllowCode, AsJson, McDropout, PulledFolder, StoreUri, SweepName
from orchestrator.cli.output import check_writable, print_json, records_of
from orchestrator.report.spreadsheet import write_sheet
from orchestrator.store import DEFAULT_STORE
from orchestrator.terminal.console import command, results, tell
from orchestrator.terminal.tables import table
from trainables.errors import InputError, JemsweepError
from trainables.private_files import private_file

if TYPE_CHECKING:
    from trainables.inference.manifest import ModelManifest

Calibrated = Annotated[bool, Option("--calibrated", help="Apply the calibration that is stored with the model.")]
DataStore = Annotated[
    str | None, Option("--store", envvar="JEMSWEEP_STORE", help="Which has its data, if not its sweep's.")
]


def pull(
    name: SweepName,
    to: Annotated[Path, Option(help="The folder to write.")],
    model: Annotated[str | None, Option(help="This model's winner. Left out, each goes into a subfolder.")] = None,
    trial: Annotated[str | None, Option(help="This trial's best epoch, winner or not.")] = None,
    by: Annotated[str | None, Option(metavar="METRIC", help="The best by this validation metric instead.")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Its folds, or else its repeats, as one model.")] = False,
    fit: Annotated[bool, Option(help="Fit detectors and calibration if it has none, which reads the data.")] = True,
    allow_code: AllowCode = False,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Copy the best checkpoint, verified, into a folder that stands on its own."""
    from orchestrator.export.pull import pull_models

    pulled = pull_models(records_of(name, store), to, model, trial, by, ensemble, allow_code, fit)
    models = {}
    for folder, (manifest, replaced) in pulled.items():
        tell(_what_was_pulled(folder, manifest, replaced), as_json)
        models[manifest.model] = {
            "path": str(folder),
            "trial": manifest.trial,
            "provisional": manifest.provisional,
            "members": [member.trial for member in manifest.members],
            "replaced": replaced.trial if replaced else None,
        }
    tell(f"Next: {command('evaluate', str(list(pulled)[-1]))}", as_json)
    if as_json:
        print_json({"models": models})


def _what_was_pulled(folder: Path, manifest: "ModelManifest", replaced: "ModelManifest | None") -> str:
    sentences = [f"Pulled {manifest.name}, to {folder}."]
    if replaced:
        is_same = (replaced.sha256, replaced.members) == (manifest.sha256, manifest.members)
        sentences.append(
            "It replaces an earlier pull of the same weights." if is_same else f"It replaces {replaced.name}."
        )
    if manifest.provisional:
        sentences.append("It is only the best so far: the sweep has not finished.")
    return " ".join(sentences)


def evaluate(
    folder: PulledFolder,
    split: Annotated[Literal["val", "test"], Option(help="Which part of its data to score.")] = "test",
    data: Annotated[str | None, Option(metavar="PATH", help="Where its data is now, or another labelled set.")] = None,
    ood: Annotated[list[str] | None, Option(metavar="NAME=PATH", help="A further OOD set.")] = None,
    predictions: Annotated[Path | None, Option(help="Write a row for each image to this CSV file.")] = None,
    calibrated: Calibrated = False,
    mc_dropout: McDropout = None,
    allow_code: AllowCode = False,
    store: DataStore = None,
    as_json: AsJson = False,
) -> None:
    """Score a pulled model."""
    from trainables.inference.manifest import read_manifest

    manifest = read_manifest(folder)
    check_writable(predictions)
    added = dict(map(_named_path, ood or ()))

    from orchestrator.export.pulled import PulledModel

    metrics, images = PulledModel(folder, allow_code, mc_dropout, store).evaluate(split, data, added, calibrated)
    if predictions:
        write_sheet(predictions, [list(images), *zip(*images.values(), strict=True)])
    if as_json:
        print_json({"metrics": metrics})
        return
    rows = table(f"{'The ensemble' if manifest.members else manifest.trial} on {len(images['image']):,} images", "")
    for name, value in metrics.items():
        is_tiny = 0 < abs(value) < 1e-3
        rows.add_row(name, f"{value:.2e}" if is_tiny else f"{value:.4f}")
    results.print(rows)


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
    sensitivity: Annotated[float | None, Option(help="Set the threshold that finds this share of the cases.")] = None,
    specificity: Annotated[float | None, Option(help="Or the one that clears this share of the others.")] = None,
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


def calibrate(
    folder: PulledFolder,
    data: Annotated[str, Option(metavar="PATH", help="Labelled images from where the model is to be used.")],
    to: Annotated[Path, Option(help="The folder to write.")],
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Fit a pulled model's calibration and thresholds again on a site's own images, with no training."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)

    from orchestrator.export.pulled import PulledModel
    from orchestrator.export.site_calibration import calibrate_for_site

    done = calibrate_for_site(PulledModel(folder, allow_code), data, to)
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


def export(
    folder: PulledFolder,
    to: Annotated[Path, Option(help="The ONNX file to write.")],
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Write a pulled model as ONNX, with its normalisation and calibration, and check it with ONNX Runtime."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)
    check_writable(to)

    from orchestrator.export.pulled import PulledModel
    from trainables.inference.onnx_export import export_onnx

    pulled = PulledModel(folder, allow_code)
    done = export_onnx(pulled.model, pulled.manifest, to)
    tell(f"Wrote {to}. It takes {done.input}, and gives {' and '.join(done.outputs)}.", as_json)
    tell(f"Under ONNX Runtime they differ from the pulled model's by {done.largest_difference:.1e} at most.", as_json)
    if as_json:
        print_json({"out": str(to), **asdict(done)})


def sample(
    folder: PulledFolder,
    out: Annotated[Path, Option(help="The PNG file to write.")] = Path("samples.png"),
    name: Annotated[
        str | None, Option("--class", help="Only this class or finding. Left out, each gets a row.")
    ] = None,
    count: Annotated[int, Option(min=1, max=1024, help="Images for each class.")] = 8,
    steps: Annotated[int | None, Option(min=1, help="Of SGLD. Left out, as long as a chain lived in training.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32)] = 0,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Draw images from a JEM."""
    check_writable(out)

    from orchestrator.export.pulled import PulledModel

    pulled = PulledModel(folder, allow_code)
    classes = list(pulled.model.classes) if name is None else [name]
    png = pulled.sample(name, count, steps, seed)
    private_file(out).write_bytes(png)
    tell(f"Wrote {out}: {count} images of {name or 'each of ' + ', '.join(classes)}.", as_json)
    if as_json:
        print_json({"out": str(out), "classes": classes, "count": count})


def _named_path(option: str) -> tuple[str, str]:
    from search_spaces.schema import check_name

    name, _, path = option.partition("=")
    if not path:
        raise InputError(f"--ood is written NAME=PATH, as in --ood breast=breastmnist.npz, not {name!r}.")
    check_name(name, "--ood")
    return name, path
