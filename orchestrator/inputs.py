"""All that a sweep needs before it trains: decoded images, pretrained weights, and a record that agrees with them."""

import time
from dataclasses import replace
from importlib.metadata import version
from uuid import uuid4

from orchestrator.jobs import ModelData
from orchestrator.records import SweepRecord
from search_spaces.changes import conflicts
from search_spaces.schema import Sweep
from trainables.data.prepare import Prepared, prepare
from trainables.errors import InputError, some

LIBRARIES = ("jemsweep", "torch", "torchvision", "numpy", "pillow", "ray", "optuna", "mlflow")


def load_inputs(sweep: Sweep) -> tuple[Prepared, dict[str, ModelData]]:
    """The data as first prepared (its split is the same at every size), and what each model gets of it."""
    file = sweep.file
    sizes = dict.fromkeys(model.data.size for model in sweep.models.values())
    by_size = {size: prepare(replace(file.data, size=size), file.ood, file.seed) for size in sizes}
    first = next(iter(by_size.values()))
    sweep.check_objectives(first.classes)
    data = {}
    for name, model in sweep.models.items():
        prepared = by_size[model.data.size]
        data[name] = ModelData(prepared.training(model.data.fraction), prepared.split("test"))
        _check_networks(sweep, name, data[name])
    return first, data


def check_same_sweep(started: SweepRecord | None, sweep: Sweep) -> None:
    if started and (lines := conflicts(started.sweep, sweep)):
        differences = some(lines, 20, "\n  ")
        raise InputError(
            f"A different sweep named {sweep.name!r} is already in the store:\n  {differences}\n"
            "Undo these changes to go on with it, or start a new one with name=ANOTHER."
        )


def record_for(
    sweep: Sweep, prepared: Prepared, data: dict[str, ModelData], started: SweepRecord | None
) -> SweepRecord:
    check_same_sweep(started, sweep)
    fingerprints = prepared.fingerprints
    if started and (changed := [key for key, old in started.fingerprints.items() if fingerprints[key] != old]):
        raise InputError(
            f"The images or labels of {some(changed)} have changed since the sweep {sweep.name!r} began. "
            "Point it at the data that it began with, or start a new one with name=ANOTHER."
        )
    return SweepRecord(
        id=started.id if started else uuid4().hex,
        created=started.created if started else time.time(),
        state="running",
        document=sweep.document,
        classes=prepared.classes,
        shapes={name: model.test.images.shape for name, model in data.items()},
        fingerprints=fingerprints,
        versions=started.versions if started else {library: version(library) for library in LIBRARIES},
    )


def _check_networks(sweep: Sweep, name: str, data: ModelData) -> None:
    """Also fetches pretrained weights into their library's cache."""
    space, shape = sweep.models[name].space, data.training.train.shape
    for network in {space.settings(params).network for params in space.corners()}:
        if network.name.startswith("densenet") and shape[1] < 32:
            raise InputError(f"models.{name}: {network.name} needs images of at least 32 px. Raise data.size.")
        if network.pretrained:
            from trainables.networks import Net
            from trainables.networks.pretrained import load_pretrained

            load_pretrained(Net(network, shape, len(data.training.classes)), network)
