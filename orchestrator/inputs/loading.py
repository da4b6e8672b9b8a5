"""All that a sweep needs before it trains: decoded images, the user's code, and weights to start from."""

import hashlib
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.inputs.mirror import mirrored
from search_spaces.schema import Sweep
from trainables.data.cache import cache_folder
from trainables.data.dataset import Shape
from trainables.data.prepare import prepare
from trainables.data.prepared import Prepared
from trainables.errors import InputError
from trainables.settings import Training


@dataclass(frozen=True)
class Inputs:
    prepared: dict[str, Prepared]  # for each model. Those of one size share theirs, and all are split alike
    weights: dict[str, Path] = field(default_factory=dict)  # to start from, by `weights_key`
    staged: bool = False  # the files are to be fetched from the store, by their names

    @property
    def first(self) -> Prepared:
        return next(iter(self.prepared.values()))

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: prepared.data.shape for name, prepared in self.prepared.items()}


def load_inputs(sweep: Sweep) -> Inputs:
    file = sweep.file
    find_code(file.code)
    data, ood = mirrored(file.data), {name: mirrored(source) for name, source in file.ood.items()}
    sizes = dict.fromkeys(model.data.size for model in sweep.models.values())
    by_size = {size: prepare(replace(data, size=size), ood, file.seed) for size in sizes}
    inputs = Inputs({name: by_size[model.data.size] for name, model in sweep.models.items()})
    sweep.check_objectives(inputs.first.classes)
    for name, model in sweep.models.items():
        try:
            for settings in {(one.network, str(one.network.options)): one for one in model.space.extremes()}.values():
                inputs.weights.update(_checked(settings, inputs.shapes[name], inputs.first.classes))
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from None
    return inputs


def find_code(folder: str | None) -> None:
    """Last on the path, so that a user's `random.py` hides nothing."""
    if folder and folder not in sys.path:
        sys.path.append(folder)


def weights_key(settings: Training) -> str:
    return repr((settings.network.name, settings.network.pretrained, settings.init))


def _checked(settings: Training, shape: Shape, classes: tuple[str, ...]) -> dict[str, Path]:
    """Builds what might not build. Weights to start from go into the cache, so that no worker needs their source."""
    network = settings.network
    if network.name.startswith("densenet") and shape[1] < 32:
        raise InputError(f"{network.name} needs images of at least 32 px. Raise data.size.")
    if not (settings.references or settings.init or network.pretrained):
        return {}  # and torch need not be imported

    from safetensors.torch import save

    from trainables.methods.registry import method_of
    from trainables.networks.pretrained import starting_weights
    from trainables.training.checkpointer import for_safetensors

    method_of(settings).network(settings, shape, len(classes))
    if not (weights := starting_weights(settings, shape, classes)):
        return {}
    content = save(for_safetensors(weights))
    path = cache_folder() / f"{hashlib.sha256(content).hexdigest()[:32]}.safetensors"
    if not path.exists() or path.stat().st_size != len(content):
        path.write_bytes(content)
    return {weights_key(settings): path}
