"""Commands that show what a pulled model has learnt, as pictures: sample and explain."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orchestrator.cli.options import AllowCode, AsJson, PulledFolder
from orchestrator.cli.output import check_writable, print_json
from orchestrator.terminal.console import tell

if TYPE_CHECKING:
    from trainables.evaluation.counterfactuals import Counterfactual


def sample(
    folder: PulledFolder,
    out: Annotated[
        str, Option(metavar="PATH", help="A PNG file for a grid, or a folder for a file each.")
    ] = "samples.png",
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
    from orchestrator.export.pulled import PulledModel
    from orchestrator.export.samples import write_samples

    model = PulledModel(folder, allow_code).model
    classes = list(model.classes) if name is None else [name]
    files = write_samples(model, out, name, count, steps, seed)
    tell(f"Wrote {out}: {count} images of {name or 'each of ' + ', '.join(classes)}.", as_json)
    if as_json:
        print_json({"out": str(Path(out)), "classes": classes, "count": count, "files": list(map(str, files))})


def explain(
    folder: PulledFolder,
    images: Annotated[list[str], Argument(metavar="IMAGES...", help="Files, folders, arrays or sheets: 64 at most.")],
    name: Annotated[str, Option("--class", help="The class or finding that each image is to get.")],
    out: Annotated[Path, Option(help="The picture to write: PNG, JPEG, PDF or SVG.")],
    probability: Annotated[float, Option(help="The probability that counts as reaching it.")] = 0.9,
    absent: Annotated[bool, Option("--absent", help="Take that class or finding away instead.")] = False,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Show the least change that makes an image another class, beside the original and their difference."""
    from trainables.inference.manifest import read_manifest

    read_manifest(folder)
    check_writable(out)

    from orchestrator.export.explaining import explain_images
    from orchestrator.export.pulled import PulledModel
    from orchestrator.inputs.mirror import mirror
    from orchestrator.report.counterfactuals import check_format, write_picture
    from orchestrator.report.words import class_in_words

    check_format(out)
    pulled = PulledModel(folder, allow_code)
    rows = explain_images(pulled, map(mirror, images), name, probability, absent, out)
    write_picture(out, rows, pulled.model.classes)
    goal = 1 - probability if absent else probability
    for image, found in rows:
        tell(f"{image}: {_outcome(found, class_in_words(name), goal)}", as_json)
    tell(f"Wrote {out}.", as_json)
    if as_json:
        fields = "before", "after", "size", "reached"
        listed = [{"image": image} | {field: getattr(found, field) for field in fields} for image, found in rows]
        print_json({"out": str(out), "class": name, "images": listed})


def _outcome(found: "Counterfactual", name: str, goal: float) -> str:
    moved = f"of {found.size:.1f} grey levels takes the probability of {name} from {found.before:.3f}"
    if not found.reached:
        return f"not reached. The search gave up where a change {moved} to {found.after:.3f}, short of {goal:g}."
    if not found.size:
        return f"no change is needed, since the probability of {name} is {found.before:.3f} already."
    return f"a change {moved} to {found.after:.3f}."
