"""Commands that hand a trained model over: pull and export."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from orchestrator.cli.options import (
    AllowCode,
    AsJson,
    PulledFolder,
    StoreUri,
    SweepName,
)
from orchestrator.cli.output import check_writable, print_json, records_of
from orchestrator.store import DEFAULT_STORE
from orchestrator.terminal.console import command, tell

if TYPE_CHECKING:
    from trainables.inference.manifest import ModelManifest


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
    from trainables.inference.permission import runs_own_code
    from trainables.settings.parsing import parse_training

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
    folder, (manifest, _) = list(pulled.items())[-1]
    flags = ["--allow-code"] if runs_own_code(parse_training(manifest.settings)) else []
    tell(f"Next: {command('evaluate', str(folder), *flags)}", as_json)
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
