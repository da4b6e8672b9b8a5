"""What a sweep will cost, from a few real steps of each model at the ends of its ranges."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any

from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.inputs.staging import on_this_machine, scratch_records, stage
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records.sweep import Records
from orchestrator.search.halving import rungs
from orchestrator.store.base import Store
from search_spaces.schema import Model, Sweep
from trainables.settings import Training
from trainables.training.recovery import ANCHORS

Cost = dict[str, Any]  # as `estimate --json` prints it
Timing = dict[str, Any]  # the fields of `training.timing.Timing`, whose class would import torch

OVERHEAD = 35.0  # seconds to start Ray and the workers, and at the end to test, fit the baselines and report
CPU_SETUP = 0.3  # seconds for each trial. The rest of setting up on a CPU is imports, which a worker pays once
REPORT_BYTES = 2_000_000
EPOCH_BYTES = 3_000  # of records
PICTURE_BYTES = 50_000  # of an epoch's samples
SMALLER = "Raise accumulate, or lower batch_size, sgld.chains or sgld.buffer."


def estimate_sweep(sweep: Sweep, store: Store, inputs: Inputs, say: Callable[[str], None]) -> Cost:
    """Inputs that are staged already lie under the sweep's name. Others are staged only for as long as this takes."""
    stay_private(store)
    from orchestrator.tune.cluster import connect

    models = {}
    with connect(sweep.file.code) as cluster, scratch_records(store, sweep.name) as records:
        needs = cluster.needs(sweep, inputs.shapes)
        if inputs.staged:
            records = Records(store, sweep.name)
        elif cluster_address():
            inputs = stage(records, inputs, say)
        for name, model in sweep.models.items():
            say(f"Timing {name} on {cluster}.")
            time_one = partial(_time_on_worker, records, sweep, inputs, name, needs[name])
            timings = [cluster.call(partial(time_one, settings), needs[name]) for settings in model.space.ends()]
            at_once = min(cluster.fitting(needs[name]), sweep.file.search.max_concurrent or math.inf)
            models[name] = _model_cost(sweep, model, timings, needs[name]["GPU"]) | {"at_once": max(1, at_once)}
    return _sweep_cost(sweep, models)


def _time_on_worker(
    records: Records, sweep: Sweep, inputs: Inputs, name: str, needs: dict[str, float], settings: Training
) -> Timing | None:
    """None if the model does not fit the GPU."""
    from orchestrator.tune.actor import claim_device

    device = claim_device(needs)
    import torch
    from safetensors.torch import load_file

    from trainables.training.timing import timed

    find_code(sweep.file.code)
    inputs = on_this_machine(records, inputs, name)
    data = inputs.first.training(sweep.models[name].data.fraction)
    weights = inputs.first_weights(name, settings)
    try:
        return asdict(timed(settings, data, device, load_file(weights) if weights else None))
    except torch.OutOfMemoryError:
        return None


def _sweep_cost(sweep: Sweep, models: dict[str, Cost]) -> Cost:
    fitting = [cost for cost in models.values() if "seconds" in cost]
    busy = sum(cost["seconds"] / cost["at_once"] for cost in fitting)
    # However many run at once, a model takes one trial's time, and another's for its repeats.
    longest = max((cost["trial"]["seconds"][1] * (2 if cost["repeats"] else 1) for cost in fitting), default=0)
    return {
        "models": models,
        "seconds": OVERHEAD + min(max(busy, longest), sweep.file.search.max_time or math.inf),
        "storage_bytes": REPORT_BYTES + sum(cost["storage_bytes"] for cost in fitting),
        "peak_storage_bytes": REPORT_BYTES + sum(cost["peak_storage_bytes"] for cost in fitting),
    }


def _model_cost(sweep: Sweep, model: Model, timings: list[Timing | None], gpus: float) -> Cost:
    measured = [timing for timing in timings if timing]
    advice = _advice(measured, len(timings), gpus)
    cost: Cost = {"trials": model.trials, "repeats": model.repeats, "fits": not advice, "advice": advice}
    if not measured:
        return cost

    settings = model.space.ends()[0]
    on_gpu = bool(measured[0]["gpu_memory"])
    epochs, runs = settings.epochs, model.trials + model.repeats
    all_epochs = _searched_epochs(sweep, model.trials, epochs) + model.repeats * epochs
    epoch_seconds = geometric_mean(timing["epoch"] for timing in measured)
    setup_seconds = fmean(timing["setup"] for timing in measured) if on_gpu else CPU_SETUP

    weights_bytes = fmean(timing["weights"] for timing in measured)
    checkpoint_bytes = fmean(timing["checkpoint"] for timing in measured)
    epoch_bytes = EPOCH_BYTES + (PICTURE_BYTES if settings.generative else 0)
    kept = min(epochs, 2) + min(ANCHORS, epochs * measured[0]["steps"] // 100)  # checkpoints of one trial
    return cost | {
        "trial": {
            "seconds": _span(timing["epoch"] * epochs for timing in measured),
            "memory_bytes": _span(timing["memory"] for timing in measured),
            "storage_bytes": _span(timing["checkpoint"] * kept + epochs * epoch_bytes for timing in measured),
        },
        "device": "GPU" if on_gpu else "CPU",
        "seconds": all_epochs * epoch_seconds + runs * setup_seconds,
        "storage_bytes": kept * checkpoint_bytes + (runs - 1) * weights_bytes + all_epochs * epoch_bytes,
        "peak_storage_bytes": runs * kept * checkpoint_bytes + all_epochs * epoch_bytes,
    }


def _advice(measured: list[Timing], tried: int, gpus: float) -> str | None:
    """What to change, if the model does not fit its GPU or its share of one."""
    if len(measured) < tried:
        where = "at one end of its ranges" if measured else "at all"
        return f"It does not fit the GPU {where}. {SMALLER}"
    if any(timing["gpu_memory"] and timing["memory"] > gpus * timing["gpu_memory"] for timing in measured):
        return f"It needs more than its {gpus:g} of a GPU. Raise resources.gpus. {SMALLER}"
    return None


def _searched_epochs(sweep: Sweep, trials: int, epochs: int) -> float:
    """How many epochs a search will run under halving, if its trials come in no order of merit."""
    halving = sweep.file.search.halving
    if not halving:
        return trials * epochs
    running, total, done = float(trials), 0.0, 0
    for rung in sorted(rung for rung in rungs(halving) if rung < epochs):
        total += running * (rung - done)
        done = rung
        # The first two trials at a rung always pass, and the nth passes if it is in the best share of n.
        later = sum(math.ceil(n / halving.factor) / n for n in range(3, round(running) + 1))
        running = min(running, 2) + later
    return total + running * (epochs - done)


def _span(values: Iterable[float]) -> list[float]:
    ordered = sorted(values)
    return [ordered[0], ordered[-1]]
