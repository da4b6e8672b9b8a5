"""Commands that take a sweep file: run, check and data."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from orchestrator.cli.options import DEFAULT_STORE, AsJson, Overrides, StoreUri, SweepSource
from orchestrator.cli.output import check_writable, errors, print_json, results, write_csv
from orchestrator.cli.tables import print_outcome, table
from trainables.errors import JemsweepError


def run(
    source: SweepSource,
    overrides: Overrides = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    verbose: Annotated[bool, Option("--verbose", help="Show what Ray and the workers log.")] = False,
) -> None:
    """Run a sweep. Run again, it resumes."""
    from orchestrator.store import open_store
    from search_spaces.loading import load_sweep

    sweep, opened = load_sweep(source, overrides or ()), open_store(store)

    from orchestrator.cli.live import Display
    from orchestrator.running import run_sweep

    with redirect_stdout(sys.stderr) if as_json else nullcontext(), Display(errors) as display:
        summary = run_sweep(sweep, opened, display, verbose)
    if as_json:
        print_json(summary)
    else:
        print_outcome(summary, store)
    if summary["state"] == "failed":
        raise JemsweepError(summary["reason"])
    if summary["state"] == "stopped":
        raise Exit(130)


def check(source: SweepSource, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Validate a sweep, and print it with every default filled in."""
    from search_spaces.documents import to_yaml
    from search_spaces.loading import load_sweep

    document = load_sweep(source, overrides or ()).document
    if as_json:
        print_json(document)
    else:
        print(to_yaml(document), end="")


def data(
    source: SweepSource,
    overrides: Overrides = None,
    labels_only: Annotated[bool, Option("--labels-only", help="Look for no image, and fetch nothing.")] = False,
    manifest: Annotated[Path | None, Option(help="Write image,label,patient,split to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read, split and decode a sweep's data, and fetch its pretrained weights."""
    from orchestrator.inputs import load_inputs
    from search_spaces.loading import load_sweep
    from trainables.data.overview import overview
    from trainables.data.prepare import prepare

    sweep = load_sweep(source, overrides or ())
    check_writable(manifest)
    file = sweep.file
    prepared = prepare(file.data, file.ood, file.seed, labels_only=True) if labels_only else load_inputs(sweep)[0]
    if manifest:
        columns = ["image", "label", "patient", "split"]
        write_csv(manifest, columns, prepared.data.table[columns].itertuples(index=False))
    if as_json:
        print_json(overview(prepared))
    else:
        _print_data(overview(prepared))
    for caution in prepared.cautions:
        errors.print(f"Warning: {caution}", style="bold yellow", soft_wrap=True)


def _print_data(seen: dict) -> None:
    splits = seen["splits"].values()
    counts = table("class", "all", *seen["splits"])
    for name, total in seen["per_class"].items():
        counts.add_row(name, *(f"{count:,}" for count in (total, *(split["per_class"][name] for split in splits))))
    for kind in ("images", "patients"):
        counts.add_row(kind, *(f"{part[kind]:,}" for part in (seen, *splits)), style="bold")
    results.print(counts)
    results.print()
    for reason, count in seen["dropped"].items():
        results.print(f"Dropped {count:,}: {reason}.")
    for name, part in seen["ood"].items():
        dropped = "".join(f" Dropped {count:,}: {reason}." for reason, count in part["dropped"].items())
        results.print(f"OOD set {name}: {part['val']:,} images for validation, {part['test']:,} for the test.{dropped}")
    if margin := seen["test_auroc_margin"]:
        results.print(f"A test AUROC near 0.85 will have a 95% interval of about ±{margin:.3f}.")
