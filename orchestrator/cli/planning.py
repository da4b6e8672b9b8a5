"""Commands for before a sweep: check, data, estimate and doctor."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from orchestrator.cli.options import Address, AsJson, Overrides, StoreUri, SweepSource
from orchestrator.cli.output import check_writable, print_json
from orchestrator.report.spreadsheet import write_sheet
from orchestrator.store import DEFAULT_STORE, open_store
from orchestrator.terminal.console import errors, results, say, tell, warn
from orchestrator.terminal.tables import table
from trainables.data.checks import alarms


def _print_schema(wanted: bool) -> None:
    if wanted:
        from search_spaces.json_schema import json_schema

        print_json(json_schema())
        raise Exit


def check(
    source: SweepSource,
    overrides: Overrides = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of sweep files.", callback=_print_schema, is_eager=True)
    ] = False,
) -> None:
    """Validate a sweep, and print it with every default filled in."""
    from orchestrator.sweep.check import remarks, sweep_and_records
    from search_spaces.documents import to_yaml

    sweep, started, _ = sweep_and_records(source, overrides or (), store, warn)
    for remark in remarks(sweep, started):
        errors.print(remark, style="yellow", soft_wrap=True)
    if as_json:
        print_json(sweep.document)
    else:
        print(to_yaml(sweep.document), end="")


def data(
    source: SweepSource,
    overrides: Overrides = None,
    labels_only: Annotated[bool, Option("--labels-only", help="Look for no image, and fetch nothing.")] = False,
    manifest: Annotated[Path | None, Option(help="Write image,label,patient,split to this CSV file.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Read, split and decode a sweep's data, and fetch its pretrained weights."""
    from orchestrator.inputs.labels import label_counts
    from orchestrator.inputs.loading import load_inputs, load_labels
    from orchestrator.search.advice import long_warm_ups
    from orchestrator.sweep.check import sweep_and_records
    from trainables.data.overview import overview

    sweep, started, records = sweep_and_records(source, overrides or (), store, warn)
    check_writable(manifest)
    prepared = load_labels(sweep) if labels_only else load_inputs(sweep, started, records).first
    if manifest:
        columns = ["image", "label", "patient", "split"]
        write_sheet(manifest, [columns, *prepared.data.rows[columns].itertuples(index=False)])
    seen = overview(prepared, sweep.file.data.positive) | label_counts(sweep, prepared)
    if as_json:
        print_json(seen)
    else:
        _print_data(seen)
    for warning in (*seen["warnings"], *long_warm_ups(sweep, seen["splits"]["train"]["images"])):
        warn(warning)


def estimate(
    source: SweepSource,
    overrides: Overrides = None,
    address: Address = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Time a few real steps of each model, and say what the sweep will take."""
    from orchestrator.sweep.check import sweep_and_records

    sweep, started, _ = sweep_and_records(source, overrides or (), store, warn)
    opened = open_store(store)

    from orchestrator.inputs.loading import load_inputs
    from orchestrator.inputs.sizes import with_kept_sizes
    from orchestrator.remote.submit import ask
    from orchestrator.sweep.estimate import estimate_sweep
    from orchestrator.tune.jobs_api import Jobs

    sweep = with_kept_sizes(sweep, started)
    with redirect_stdout(sys.stderr):
        if address in (None, "local"):
            found = estimate_sweep(sweep, opened, load_inputs(sweep), say)
        else:
            found = ask("estimate", Jobs(address, say), opened, sweep)
    if as_json:
        print_json(found)
    else:
        _print_estimate(found)


def doctor(address: Address = None, store: StoreUri = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Check Ray, versions, the store, MLflow and GPUs, as the workers see them."""
    from orchestrator.remote.doctor import examine, examine_cluster

    with redirect_stdout(sys.stderr):
        checks = examine(store) if address in (None, "local") else examine_cluster(address, store, say)
    healthy = all(check["ok"] for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    else:
        for check in checks:
            verdict, style = ("ok  ", None) if check["ok"] else ("FAIL", "red")
            line = f"{verdict}  {check['where']}: {check['check']}: {check['detail']}"
            results.print(line, style=style, soft_wrap=True)
    if not healthy:
        raise Exit(1)


def _print_estimate(found: dict[str, Any]) -> None:
    from rich.filesize import decimal

    from search_spaces.durations import spoken

    def size(count: float) -> str:
        return decimal(int(count))

    rows = table("model", "device", "runs", "at once", "a trial's time", "its memory", "its storage", text=2)
    for name, model in found["models"].items():
        if "trial" in model:
            spans = zip((spoken, size, size), model["trial"].values(), strict=True)
            cells = (" to ".join(dict.fromkeys(map(unit, ends))) for unit, ends in spans)
            rows.add_row(name, model["device"], str(model["runs"]), str(model["at_once"]), *cells)
    results.print(rows)
    _print_labels(found)
    tell(
        f"\nThe sweep will take about {spoken(found['seconds'])}, and more if trials need rescuing. It will leave "
        f"{size(found['storage_bytes'])} in the store, and needs up to {size(found['peak_storage_bytes'])} meanwhile."
    )
    for name, model in found["models"].items():
        if model["advice"]:
            results.print(f"{name}: {model['advice']}", style="red", soft_wrap=True)


def _print_data(seen: dict) -> None:
    splits = seen["splits"].values()
    counts = table("class", "all", *seen["splits"])
    for name, total in seen["per_class"].items():
        counts.add_row(name, *(f"{count:,}" for count in (total, *(split["per_class"][name] for split in splits))))
    if seen["multilabel"]:
        counts.add_row("no finding", *(f"{part['no_finding']:,}" for part in (seen, *splits)))
    for kind in ("images", "patients"):
        counts.add_row(kind, *(f"{part[kind]:,}" for part in (seen, *splits)), style="bold")
    results.print(counts)
    results.print()
    if seen["positive"]:
        results.print(f"The positive class is {seen['positive']}.")
    elif len(seen["classes"]) == 2 and not seen["multilabel"]:
        results.print("The names do not tell which class is the positive one. data.positive says it.")
    unknown = ", ".join(f"{name} {count:,}" for name, count in seen.get("unknown", {}).items() if count)
    if unknown:
        results.print(f"Unknown labels, which are left out of the loss and the metrics: {unknown}.")
    for reason, count in seen["dropped"].items():
        results.print(f"Dropped {count:,}: {reason}.")
    _print_labels(seen)
    for name, part in seen["ood"].items():
        halves = f"{part['val']:,} images for validation, {part['test']:,} for the test"
        results.print(f"OOD set {name}: {halves}.{_dropped(part)}")
    for name, part in seen["external"].items():
        classes = ", ".join(f"{label} {count:,}" for label, count in part["per_class"].items())
        size = f"{part['images']:,} images of {part['patients']:,} patients"
        results.print(f"External test set {name}: {size} ({classes}).{_dropped(part)}")
    for name, found in seen["shortcuts"].items():
        results.print(_shortcut(name, found), style="bold red" if found["alarm"] else None, soft_wrap=True)
    margin = seen["test_auroc_margin"]
    if margin:
        results.print(f"A test AUROC near 0.85 will have a 95% interval of about ±{margin:.3f}.")


def _shortcut(name: str, found: dict[str, Any]) -> str:
    if found["auroc"] is None:
        return f"Shortcut check {name}: not run."
    return f"Shortcut check {name}: {alarms.verdict(found)}. {alarms.finding(name, found)}"


def _print_labels(counts: dict[str, Any]) -> None:
    from orchestrator.inputs.labels import labels_in_words

    for line in labels_in_words(counts):
        results.print(line, soft_wrap=True)


def _dropped(part: dict[str, Any]) -> str:
    return "".join(f" Dropped {count:,}: {reason}." for reason, count in part["dropped"].items())
