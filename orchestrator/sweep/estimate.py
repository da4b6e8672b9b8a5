"""What a sweep will cost, from a few real steps of each model at the ends of its ranges."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any

from orchestrator.inputs.loading import Inputs, find_code, weights_key
from orchestrator.inputs.staging import on_this_machine, stage
from orchestrator.privacy import cluster_address, stay_private
from orchestrator.records.sweep import Records
from orchestrator.search import scheduler
from orchestrator.store.base import Store
from search_spaces.schema import Model, Sweep
from trainables.settings import Jem, Training
from trainables.training.recovery import ANCHORS

Figures = dict[str, Any]

AROUND = 35.0  # seconds to start Ray and the workers, and at the end to test, fit the baselines and report
REPORT_BYTES = 2_000_000
EPOCH_BYTES = 3_000  # of records. A JEM adds a picture:
PICTURE_BYTES = 50_000


def estimate_sweep(sweep: Sweep, store: Store, inputs: Inputs, say: Callable[[str], None]) -> Figures:
    stay_private(store)
    from orchestrator.tune.cluster import connect

    records, models, busy = Records(store, sweep.name), {}, 0.0
    with connect(sweep.file.code) as cluster:
        needs = cluster.needs(sweep, inputs.shapes)
        inputs = stage(records, inputs, say) if cluster_address() else inputs
        for name, model in sweep.models.items():
            say(f"Timing {name} on {cluster}.")
            time_it = partial(_time, records, sweep, inputs, name, needs[name])
            ends = [cluster.call(partial(time_it, settings), needs[name]) for settings in model.space.ends()]
            models[name] = figures = _model_figures(sweep, model, ends, needs[name]["GPU"])
            figures["at_once"] = max(1, min(cluster.fitting(needs[name]), sweep.file.search.max_concurrent or math.inf))
            busy += figures.get("seconds", 0) / figures["at_once"]
    fitting = [figures for figures in models.values() if "seconds" in figures]
    longest = max((f["trial"]["seconds"][1] * (2 if f["repeats"] else 1) for f in fitting), default=0)
    return {
        "models": models,
        "seconds": AROUND + min(max(busy, longest), sweep.file.search.max_time or math.inf),
        "storage_bytes": REPORT_BYTES + sum(figures["storage_bytes"] for figures in fitting),
        "peak_storage_bytes": REPORT_BYTES + sum(figures["peak_storage_bytes"] for figures in fitting),
    }


def _time(
    records: Records, sweep: Sweep, inputs: Inputs, name: str, needs: dict[str, float], settings: Training
) -> Any:
    """On a worker. None if it does not fit."""
    from orchestrator.tune.actor import claim_device

    device = claim_device(needs)
    import torch
    from safetensors.torch import load_file

    from trainables.training.timing import timed

    find_code(sweep.file.code)
    inputs = on_this_machine(records, inputs, name)
    data, weights = inputs.first.training(sweep.models[name].data.fraction), inputs.weights.get(weights_key(settings))
    try:
        return asdict(timed(settings, data, device, load_file(weights) if weights else None))
    except torch.OutOfMemoryError:
        return None


def _model_figures(sweep: Sweep, model: Model, ends: list[Figures | None], gpus: float) -> Figures:
    figures: Figures = {"trials": model.trials, "repeats": model.repeats, "fits": True, "advice": None}
    smaller = "Raise accumulate, or lower batch_size, sgld.chains or sgld.buffer."
    measured = [end for end in ends if end]
    if len(measured) < len(ends):
        where = "at one end of its ranges" if measured else "at all"
        figures |= {"fits": False, "advice": f"It does not fit the card {where}. {smaller}"}
    elif any(end["card"] and end["memory"] > gpus * end["card"] for end in measured):
        figures |= {
            "fits": False,
            "advice": f"It needs more than its {gpus:g} of a card. Raise resources.gpus. {smaller}",
        }
    if not measured:
        return figures

    settings = model.space.ends()[0]
    epochs, epoch = settings.epochs, geometric_mean(end["epoch"] for end in measured)
    all_epochs = _searched_epochs(sweep, model.trials, epochs) + model.repeats * epochs
    weights, checkpoint = (fmean(end[part] for end in measured) for part in ("weights", "checkpoint"))
    kept = min(epochs, 2) + min(ANCHORS, epochs * measured[0]["steps"] // 100)
    history = EPOCH_BYTES + PICTURE_BYTES * isinstance(settings, Jem)
    runs = model.trials + model.repeats

    def span(values: Any) -> list[float]:
        return [min(values := list(values)), max(values)]

    return figures | {
        "trial": {
            "seconds": span(end["epoch"] * epochs for end in measured),
            "memory_bytes": span(end["memory"] for end in measured),
            "storage_bytes": span(end["checkpoint"] * kept + epochs * history for end in measured),
        },
        "device": "GPU" if measured[0]["card"] else "CPU",
        # On a CPU, setting up is mostly imports, which a worker pays once.
        "seconds": all_epochs * epoch
        + runs * (fmean(end["setup"] for end in measured) if measured[0]["card"] else 0.3),
        "storage_bytes": kept * checkpoint + (runs - 1) * weights + all_epochs * history,
        "peak_storage_bytes": runs * kept * checkpoint + all_epochs * history,
    }


def _searched_epochs(sweep: Sweep, trials: int, epochs: int) -> float:
    """To be expected under halving, if trials come in no order of merit. The first two at a rung always pass."""
    halving, going, total, done = sweep.file.search.halving, float(trials), 0.0, 0
    for rung in sorted(rung for rung in scheduler.rungs(halving) if rung < epochs):
        assert halving
        total, done = total + going * (rung - done), rung
        going = min(going, 2) + sum(math.ceil(n / halving.factor) / n for n in range(3, round(going) + 1))
    return total + going * (epochs - done)
