"""What a sweep will cost, from a few real steps of each model at the ends of its ranges."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any

from orchestrator.inputs.labels import label_counts
from orchestrator.inputs.loading import Inputs, find_code
from orchestrator.inputs.staging import on_this_machine, scratch_records, stage
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records.storage import Records
from orchestrator.records.usage import Usage
from orchestrator.search.halving import rungs
from orchestrator.store.base import Store
from orchestrator.tune.resources import Needs, allocation_of, measured_share
from orchestrator.worker.device import claim_device
from orchestrator.worker.protocol import Allocation
from search_spaces.recipes import RECIPE
from search_spaces.schema import ModelSearch, SweepConfig
from trainables.data.prepared import Prepared
from trainables.settings import Training
from trainables.training.recovery import ANCHORS

Cost = dict[str, Any]  # as `estimate --json` prints it
Timing = dict[str, Any]  # the fields of `training.timing.Timing`, whose class would import torch

OVERHEAD = 35.0  # seconds to start Ray and the workers, and at the end to fit the baselines and report
CPU_SETUP = 0.3  # seconds for each trial. The rest of setting up on a CPU is imports, which a worker pays once
FITTED_IMAGES = 10_000  # of the training set, at most, on which a test fits its detectors
REPORT_BYTES = 2_000_000
EPOCH_BYTES = 3_000  # of records
PICTURE_BYTES = 50_000  # of an epoch's samples
SMALLER = "Raise accumulate, or lower batch_size, sgld.chains or sgld.buffer."


def estimate_sweep(sweep: SweepConfig, store: Store, inputs: Inputs, say: Callable[[str], None]) -> Cost:
    """Inputs that are staged already lie under the sweep's name. Others are staged only for as long as this takes."""
    stay_private(store)
    from orchestrator.tune.cluster import connect

    models = {}
    with connect(sweep.file) as cluster, scratch_records(store, sweep.name) as records:
        needs = cluster.needs(sweep, inputs.shapes)
        if inputs.staged:
            records = Records(store, sweep.name)
        elif cluster_address():
            inputs = stage(records, inputs, say)
        for name, model in sweep.models.items():
            say(f"Timing {name} on {cluster}.")
            allocation = allocation_of(needs[name])
            time_one = partial(_time_on_worker, records, sweep, inputs, name, allocation)
            one_worker = {"CPU": allocation.cpus, "GPU": allocation.gpus}
            timings = [
                cluster.call(partial(time_one, settings), one_worker) for settings in model.space.lowest_and_highest()
            ]
            placed = _as_placed(model, needs[name], timings)
            at_once = min(cluster.fitting(placed), sweep.file.search.max_concurrent or math.inf)
            cost = model_cost(sweep, model, inputs.prepared[name], timings, allocation_of(placed).gpus)
            models[name] = cost | {"gpus": placed["GPU"], "workers": allocation.workers, "at_once": max(1, at_once)}
    return sweep_cost(sweep, models) | label_counts(sweep, inputs.first)


def _time_on_worker(
    records: Records, sweep: SweepConfig, inputs: Inputs, name: str, allocation: Allocation, settings: Training
) -> Timing | None:
    """None if the model does not fit the GPU."""
    device = claim_device(allocation.cpus, allocation.gpus)
    import torch
    from safetensors.torch import load_file

    from trainables.training.timing import timed

    find_code(sweep.file.code)
    inputs = on_this_machine(records, inputs, name)
    data = inputs.prepared[name].training(sweep.models[name].data.fraction, sweep.models[name].data.labelled)
    weights = inputs.first_weights(name, settings)
    try:
        timing = timed(
            *(settings, data, device, load_file(weights) if weights else None, allocation.workers),
            steering=sweep.models[name].steering,
            test_images=len(inputs.prepared[name].split("test").images),
            sample_backbone=inputs.sample_backbone(name, settings),
        )
        return asdict(timing)
    except torch.OutOfMemoryError:
        return None


def _as_placed(model: ModelSearch, needs: Needs, timings: list[Timing | None]) -> Needs:
    """Where the sweep leaves the share of a GPU open, it will follow the memory that its trials take."""
    if not needs["GPU"] or model.resources.gpus is not None:
        return needs
    usages = [Usage(peak_memory=timing["memory"], gpu_memory=timing["gpu_memory"]) for timing in timings if timing]
    return needs | {"GPU": measured_share(needs["GPU"], usages)}


def sweep_cost(sweep: SweepConfig, models: dict[str, Cost]) -> Cost:
    fitting = {name: cost for name, cost in models.items() if "seconds" in cost}
    busy = sum(cost["seconds"] / cost["at_once"] for cost in fitting.values())
    longest = max((cost["trial"]["seconds"][1] * _rounds(sweep, cost) for cost in fitting.values()), default=0)
    # Models on one frozen backbone share its features, which are computed before any trial starts.
    features = {_features_key(sweep.models[name]): cost["features_seconds"] for name, cost in fitting.items()}
    return {
        "models": models,
        "seconds": OVERHEAD + sum(features.values()) + min(max(busy, longest), sweep.file.search.max_time or math.inf),
        "storage_bytes": REPORT_BYTES + sum(cost["storage_bytes"] for cost in fitting.values()),
        "peak_storage_bytes": REPORT_BYTES + sum(cost["peak_storage_bytes"] for cost in fitting.values()),
    }


def _rounds(sweep: SweepConfig, cost: Cost) -> int:
    """The trainings that follow each other, however many run at once. Folds wait until the finalists are decided."""
    after = [cost["repeats"] > 0, cost["folds"] > 0]
    return 1 + (sum(after) if sweep.file.search.finalists > 1 else max(after))


def _features_key(model: ModelSearch) -> tuple[object, ...]:
    network = model.space.lowest_and_highest()[-1].network
    return network.name, network.path, network.input_size, network.head_only, model.data.size


def model_cost(
    sweep: SweepConfig, model: ModelSearch, prepared: Prepared, timings: list[Timing | None], gpus: float
) -> Cost:
    """`gpus` is each worker's share of a GPU."""
    search = sweep.file.search
    measured = [timing for timing in timings if timing]
    advice = _advice(measured, len(timings), gpus)
    folds = len(prepared.with_resplits(k=search.folds, by=search.fold_by).fold_names)
    after_search = model.repeats * min(search.finalists, model.trials) + folds
    runs = model.trials + after_search
    cost: Cost = {"trials": model.trials, "repeats": model.repeats, "folds": folds, "runs": runs}
    cost |= {"fits": not advice, "advice": advice}
    if not measured:
        return cost

    settings = model.space.lowest_and_highest()[0]
    on_gpu, epochs = bool(measured[0]["gpu_memory"]), settings.epochs
    all_epochs = _searched_epochs(sweep, model.trials, epochs) + after_search * epochs
    epoch_seconds = _epoch_seconds(model, timings)
    setup_seconds = fmean(timing["setup"] for timing in measured) if on_gpu else CPU_SETUP
    test_seconds = fmean(timing["prediction"] for timing in measured) * _tested_images(prepared, model.repeats, folds)
    test_seconds += (1 + model.repeats) * fmean(timing["measures"] for timing in measured)
    all_images = sum(one.pixels.shape[0] for one in prepared.sets.values() if one.pixels)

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
        "seconds": all_epochs * epoch_seconds + runs * setup_seconds + test_seconds,
        "test_seconds": test_seconds,
        "features_seconds": max(timing["features"] for timing in measured) * all_images,
        "storage_bytes": kept * checkpoint_bytes + (runs - 1) * weights_bytes + all_epochs * epoch_bytes,
        "peak_storage_bytes": runs * kept * checkpoint_bytes + all_epochs * epoch_bytes,
    }


def _epoch_seconds(model: ModelSearch, timings: list[Timing | None]) -> float:
    """Between the ends of the ranges. Each searched recipe is taken to be drawn equally often."""
    recipes = model.space.ranges.get(RECIPE)
    ends = len(timings) // (len(recipes.limits) if recipes else 1)
    each = [[one["epoch"] for one in timings[start : start + ends] if one] for start in range(0, len(timings), ends)]
    return fmean(geometric_mean(seconds) for seconds in each if seconds)


def _tested_images(prepared: Prepared, repeats: int, folds: int) -> int:
    """The predictions that testing takes: of the winner and of each repeat, and of what the folds hold out."""
    val, test = prepared.split("val"), prepared.split("test")
    sets = [val.images, test.images, *test.ood.values(), *prepared.external_sets().values()]
    trained_on = len(prepared.training().train)
    held_out = trained_on + len(val.images) if folds else 0
    return (1 + repeats) * (min(trained_on, FITTED_IMAGES) + sum(map(len, sets))) + held_out


def _advice(measured: list[Timing], tried: int, gpus: float) -> str | None:
    """What to change, if the model does not fit its GPU or its share of one."""
    if len(measured) < tried:
        where = "at one end of its ranges" if measured else "at all"
        return f"It does not fit the GPU {where}. {SMALLER}"
    if any(timing["gpu_memory"] and timing["memory"] > gpus * timing["gpu_memory"] for timing in measured):
        return f"It needs more than its {gpus:g} of a GPU. Raise resources.gpus. {SMALLER}"
    return None


def _searched_epochs(sweep: SweepConfig, trials: int, epochs: int) -> float:
    """How many epochs a search will run under halving, if its trials come in no order of merit."""
    halving = sweep.file.search.halving
    if not halving:
        return trials * epochs
    running, total, done = float(trials), 0.0, 0
    for rung in rungs(halving, epochs):
        total += running * (rung - done)
        done = rung
        # The first trials always pass. The nth passes if it is in the best share of n, or level with a leader.
        first, count = max(2, halving.leaders), halving.leaders + 1
        shares = (math.ceil(n / halving.factor) / n for n in range(first + 1, round(running) + 1))
        running = min(running, first) + sum(1 - (1 - share**count) / count for share in shares)
    return total + running * (epochs - done)


def _span(values: Iterable[float]) -> list[float]:
    ordered = sorted(values)
    return [ordered[0], ordered[-1]]
