"""All that a sweep needs before it trains: decoded images, the user's code, and weights to start from."""

import hashlib
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.inputs.mirror import mirrored
from orchestrator.records.sweep import SweepRecord
from search_spaces.schema import Model, Sweep
from trainables.data.cache import cache_folder
from trainables.data.dataset import Shape
from trainables.data.prepare import prepare
from trainables.data.prepared import Prepared
from trainables.errors import InputError, some
from trainables.settings import Training
from trainables.settings.preprocessing import READING


@dataclass(frozen=True)
class Inputs:
    """The decoded images and first weights of a sweep's models."""

    prepared: dict[str, Prepared]  # for each model. Those of one size share theirs, and all are split alike
    weights: dict[str, Path] = field(default_factory=dict)  # to start from, by `weights_key`
    staged: bool = False  # the files are to be fetched from the store, by their names

    @property
    def first(self) -> Prepared:
        return next(iter(self.prepared.values()))

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: prepared.data.shape for name, prepared in self.prepared.items()}

    def first_weights(self, model: str, settings: Training) -> Path | None:
        """The file of the weights that these settings start from. None if they start at random."""
        if not (settings.init or settings.network.pretrained):
            return None
        key = weights_key(settings, self.shapes[model][1])
        if key not in self.weights:
            raise InputError(
                f"The store lacks the first weights of {model}. Run the sweep once on a machine that has them."
            )
        return self.weights[key]


def load_inputs(sweep: Sweep, started: SweepRecord | None = None) -> Inputs:
    """A sweep that has `started` reads its data by the rules that it began with, and so keeps its split."""
    file = sweep.file
    find_code(file.code)
    data = mirrored(file.data)
    ood = {name: mirrored(source) for name, source in file.ood.items()}
    reading = started.reading if started else READING
    sizes = dict.fromkeys(model.data.size for model in sweep.models.values())
    by_size = {size: prepare(replace(data, size=size), ood, file.seed, reading=reading) for size in sizes}
    inputs = Inputs({name: by_size[model.data.size] for name, model in sweep.models.items()})
    _refuse_mixed_readings(sweep.name, inputs.first.read_differently)
    sweep.check_objectives(inputs.first.classes)

    for name, model in sweep.models.items():
        try:
            inputs.weights.update(_checked_networks(model, inputs.shapes[name], inputs.first.classes))
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from None
    return inputs


def load_labels(sweep: Sweep) -> Prepared:
    """The labelled data's table and split. No image file is looked for or fetched."""
    file = sweep.file
    find_code(file.code)
    return prepare(mirrored(file.data, labels_only=True), file.ood, file.seed, labels_only=True)


def find_code(folder: str | None) -> None:
    """Puts the user's folder last on the path, so that a `random.py` in it hides nothing."""
    if folder and folder not in sys.path:
        sys.path.append(folder)


def weights_key(settings: Training, size: int) -> str:
    """The size is part of it, since a head that fits one size may not fit another."""
    return f"{(settings.network.name, settings.network.pretrained, settings.init)!r} {size}"


def _refuse_mixed_readings(name: str, files: list[str]) -> None:
    if files:
        raise InputError(
            f"The sweep {name!r} began under an earlier release, which read {len(files):,} of its files to other "
            f"pixels than this one does: {some(files, 3)}. Its trials cannot be mixed with new ones.\n"
            "`status`, `report` and `pull` still work. To resume it, install the release that it began with. "
            "To train on the corrected pixels, start a new sweep with name=ANOTHER."
        )


def _checked_networks(model: Model, shape: Shape, classes: tuple[str, ...]) -> dict[str, Path]:
    """Builds each network that might not build, and returns the files of their first weights."""
    files = {}
    distinct = {(settings.network, str(settings.network.options)): settings for settings in model.space.extremes()}
    for settings in distinct.values():
        network = settings.network
        if network.name.startswith("densenet") and shape[1] < 32:
            raise InputError(f"{network.name} needs images of at least 32 px. Raise data.size.")
        if settings.references or settings.init or network.pretrained:  # otherwise torch need not be imported
            from trainables.methods.registry import method_of

            method_of(settings).network(settings, shape, len(classes))
        if settings.init or network.pretrained:
            files[weights_key(settings, shape[1])] = _cached_weights(settings, shape, classes)
    return files


def _cached_weights(settings: Training, shape: Shape, classes: tuple[str, ...]) -> Path:
    """Puts the first weights into the cache, so that no worker needs their source."""
    from safetensors.torch import save

    from trainables.inference.first_weights import init_weights
    from trainables.networks.pretrained import pretrained_weights
    from trainables.training.checkpointer import for_safetensors

    if settings.init:
        weights = init_weights(settings, shape, classes)
    else:
        weights = pretrained_weights(settings.network, shape, len(classes))
    content = save(for_safetensors(weights))
    path = cache_folder() / f"{hashlib.sha256(content).hexdigest()[:32]}.safetensors"
    if not path.exists() or path.stat().st_size != len(content):
        path.write_bytes(content)
    return path
