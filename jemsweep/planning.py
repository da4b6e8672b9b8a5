"""What the commands `check`, `data`, `estimate` and `doctor` do. Each returns what its `--json` prints."""

from typing import Any

from jemsweep.arguments import Source, Where, source_of, store_at, store_uri
from orchestrator.sweep.check import remarks, sweep_and_records
from orchestrator.terminal.console import say, warn


def check(sweep: Source, *overrides: str, store: Where | None = None) -> dict[str, Any]:
    """Validates a sweep, and returns it with every default filled in."""
    loaded, started, _ = sweep_and_records(source_of(sweep), overrides, store_uri(store), warn)
    for remark in remarks(loaded, started):
        say(remark)
    return loaded.document


def data(sweep: Source, *overrides: str, labels_only: bool = False, store: Where | None = None) -> dict[str, Any]:
    """Reads, splits and decodes a sweep's data, and returns its counts and warnings."""
    from orchestrator.inputs.labels import label_counts
    from orchestrator.inputs.loading import load_inputs, load_labels
    from trainables.data.overview import overview

    loaded, started, records = sweep_and_records(source_of(sweep), overrides, store_uri(store), warn)
    prepared = load_labels(loaded) if labels_only else load_inputs(loaded, started, records).first
    return overview(prepared, loaded.file.data.positive) | label_counts(loaded, prepared)


def estimate(sweep: Source, *overrides: str, address: str | None = None, store: Where | None = None) -> dict[str, Any]:
    """Times a few real steps of each model, and returns what the sweep will take."""
    from orchestrator.inputs.loading import load_inputs
    from orchestrator.inputs.sizes import with_kept_sizes
    from orchestrator.remote.submit import ask
    from orchestrator.sweep.estimate import estimate_sweep
    from orchestrator.tune.jobs_api import Jobs

    loaded, started, _ = sweep_and_records(source_of(sweep), overrides, store_uri(store), warn)
    loaded = with_kept_sizes(loaded, started)
    if address in (None, "local"):
        return estimate_sweep(loaded, store_at(store), load_inputs(loaded), say)
    return ask("estimate", Jobs(address, say), store_at(store), loaded)


def doctor(address: str | None = None, store: Where | None = None) -> dict[str, Any]:
    """Checks Ray, versions, the store, MLflow and GPUs, as the workers see them."""
    from orchestrator.remote.doctor import examine, examine_cluster

    uri = store_uri(store)
    checks = examine(uri) if address in (None, "local") else examine_cluster(address, uri, say)
    return {"ok": all(one["ok"] for one in checks), "checks": checks}
