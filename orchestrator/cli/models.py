"""Commands for a trained model: pull, evaluate, predict and sample."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from orchestrator.cli.options import AllowCode, AsJson, McDropout, PulledFolder, StoreUri, SweepName
from orchestrator.cli.output import check_writable, print_json, records_of, write_sheet
from orchestrator.store import DEFAULT_STORE
from orchestrator.terminal.console import command, results, tell
from orchestrator.terminal.tables import table
from trainables.errors import InputError, JemsweepError


def pull(
    name: SweepName,
    to: Annotated[Path, Option(help="The folder to write.")],
    model: Annotated[str | None, Option(help="This model's winner. Left out, each goes into a subfolder.")] = None,
    trial: Annotated[str | None, Option(help="This trial's best epoch, winner or not.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Copy the best checkpoint, verified, into a folder that stands on its own."""
    from orchestrator.export.pull import pull_models

    manifests = pull_models(records_of(name, store), to, model, trial)
    for folder, manifest in manifests.items():
        note = " It is only the best so far: the sweep has not finished." if manifest.provisional else ""
        tell(f"Pulled {manifest.trial}, epoch {manifest.epoch}, to {folder}.{note}", as_json)
    tell(f"Next: {command('evaluate', str(list(manifests)[-1]))}", as_json)
    if as_json:
        pulled = {
            c.model: {"path": str(f), "trial": c.trial, "provisional": c.provisional} for f, c in manifests.items()
        }
        print_json({"models": pulled})


def evaluate(
    folder: PulledFolder,
    split: Annotated[Literal["val", "test"], Option(help="Which part of its data to score.")] = "test",
    data: Annotated[str | None, Option(metavar="PATH", help="Where its data is now, or another labelled set.")] = None,
    ood: Annotated[list[str] | None, Option(metavar="NAME=PATH", help="A further OOD set.")] = None,
    predictions: Annotated[Path | None, Option(help="Write a row for each image to this CSV file.")] = None,
    mc_dropout: McDropout = None,
    allow_code: AllowCode = False,
    store: Annotated[
        str | None, Option(envvar="JEMSWEEP_STORE", help="Which has its data, if not its sweep's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a pulled model."""
    from search_spaces.schema import check_name
    from trainables.inference.manifest import read_manifest

    manifest, added = read_manifest(folder), {name: path for name, _, path in (one.partition("=") for one in ood or ())}
    check_writable(predictions)
    for name, path in added.items():
        if not path:
            raise InputError(f"--ood is written NAME=PATH, as in --ood breast=breastmnist.npz, not {name!r}.")
        check_name(name, "--ood")

    from orchestrator.export.pulled import PulledModel
    from trainables.inference.predict import columns

    pulled = PulledModel(folder, allow_code, mc_dropout, store)
    scored, every_ood_set = pulled.split(split, data, added)
    evaluation, images = pulled.model.evaluate(scored, split), scored.images
    metrics = {name: v for name, v in evaluation.metrics.items() if every_ood_set or name != f"{split}/ood/auroc"}
    if predictions:
        known = {"image": list(images.names), "label": [manifest.classes[label] for label in images.labels]}
        sheet = known | columns(manifest.classes, evaluation.predictions.familiar)
        write_sheet(predictions, [list(sheet), *zip(*sheet.values(), strict=True)])
    if as_json:
        print_json({"metrics": metrics})
        return
    rows = table(f"{manifest.trial} on {len(images):,} images", "")
    for name, value in metrics.items():
        rows.add_row(name, f"{value:.4f}" if abs(value) >= 1e-3 or not value else f"{value:.2e}")
    results.print(rows)


def predict(
    folder: PulledFolder,
    images: Annotated[list[str], Argument(metavar="IMAGES...", help="Image files, folders, arrays or sheets.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    review: Annotated[float, Option(min=0.005, max=0.5, help="The share of familiar images to send to review.")] = 0.05,
    min_confidence: Annotated[float | None, Option(min=0, max=1, help="Your own threshold for `unsure`.")] = None,
    min_familiarity: Annotated[float | None, Option(help="Your own threshold for `foreign`.")] = None,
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

    from orchestrator.export.pulled import PulledModel
    from orchestrator.inputs.mirror import mirror

    screener = PulledModel(folder, allow_code, mc_dropout).screener(review, min_confidence, min_familiarity)
    rows, counts = screener.rows(map(mirror, images)), Counter[str]()
    if not (first := next(rows, None)):
        raise InputError(f"There is no image in {', '.join(images[:5])}.")

    def counted() -> Iterator[list[Any]]:
        for row in chain([first], rows):
            counts.update(images=1, review=row["review"], unreadable=row["reason"].startswith("unreadable"))
            yield list(row.values())

    write_sheet(out, chain([list(first)], counted()))
    tell(
        "Wrote {out}: {images:,} images, {review:,} for review, {unreadable:,} unreadable.".format(out=out, **counts),
        as_json,
    )
    if as_json:
        print_json({"out": str(out), **{name: int(count) for name, count in counts.items()}})
    if counts["unreadable"] == counts["images"]:
        raise JemsweepError("None of the images could be read.")


def sample(
    folder: PulledFolder,
    out: Annotated[Path, Option(help="The PNG file to write.")] = Path("samples.png"),
    name: Annotated[str | None, Option("--class", help="Only this class. Left out, each gets a row.")] = None,
    count: Annotated[int, Option(min=1, max=1024, help="Images for each class.")] = 8,
    steps: Annotated[int | None, Option(min=1, help="Of SGLD. Left out, as long as a chain lived in training.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32)] = 0,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Draw images from a JEM."""
    check_writable(out)

    import torch

    from orchestrator.export.pulled import PulledModel
    from trainables.inference.sample_grid import grid_png
    from trainables.seeds import derive

    model = PulledModel(folder, allow_code).model
    classes = list(model.classes) if name is None else [name]
    drawn = torch.cat([model.sample(count, one, steps, derive(seed, one)) for one in classes])
    out.write_bytes(grid_png(drawn, count if name is None else None))
    tell(f"Wrote {out}: {count} images of {'each of ' * (name is None)}{', '.join(classes)}.", as_json)
    if as_json:
        print_json({"out": str(out), "classes": classes, "count": count})
