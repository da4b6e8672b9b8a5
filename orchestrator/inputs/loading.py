"""All that a sweep needs before it trains: decoded images, the user's code, and weights to start from."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.inputs.backbones import pins
from orchestrator.inputs.first_weights import first_weights_of, weights_key
from orchestrator.inputs.mirror import mirrored
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from search_spaces.schema import SweepConfig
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
    weights: dict[str, Path] = field(default_factory=dict)  # to start from, by `weights_key`; and cached features
    staged: bool = False  # the files are to be fetched from the store, by their names

    @property
    def first(self) -> Prepared:
        return next(iter(self.prepared.values()))

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: prepared.data.shape for name, prepared in self.prepared.items()}

    @property
    def backbones(self) -> dict[str, str]:
        """The hash of each pretrained backbone."""
        return pins(self.weights)

    def first_weights(self, model: str, settings: Training) -> Path | None:
        """The file of the weights that these settings start from. None if they start at random."""
        if not settings.starts_trained:
            return None
        key = weights_key(settings, self.shapes[model][1])
        if key not in self.weights:
            raise InputError(
                f"The store lacks the first weights of {model}. Run the sweep once on a machine that has them."
            )
        return self.weights[key]


def load_inputs(sweep: SweepConfig, started: SweepRecord | None = None, records: Records | None = None) -> Inputs:
    """A sweep that has `started` keeps the split and the backbones that it began with. `records` holds the latter."""
    file = sweep.file
    find_code(file.code)
    data = mirrored(file.data).with_group(file.search.fold_by)
    ood = {name: mirrored(source) for name, source in file.ood.items()}
    tests = {name: mirrored(source) for name, source in file.tests.items()}
    reading = started.reading if started else READING
    sizes = dict.fromkeys(model.data.size for model in sweep.models.values())
    by_size = {
        size: prepare(replace(data, size=size), ood, file.seed, reading=reading, tests=tests, robust=sweep.robust)
        for size in sizes
    }
    inputs = Inputs({name: by_size[model.data.size] for name, model in sweep.models.items()})
    _refuse_mixed_readings(sweep.name, inputs.first.read_differently)
    sweep.check_objectives(inputs.first.classes, inputs.first.task.multilabel)

    for name, model in sweep.models.items():
        pinned = inputs.backbones | (started.backbones if started else {})
        try:
            inputs.weights.update(first_weights_of(model, inputs.prepared[name], pinned, records))
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from None
    return inputs


def load_labels(sweep: SweepConfig) -> Prepared:
    """The labelled data's table and split. No image file is looked for or fetched."""
    file = sweep.file
    find_code(file.code)
    return prepare(mirrored(file.data, labels_only=True), file.ood, file.seed, labels_only=True)


def find_code(folder: str | None) -> None:
    """Puts the user's folder last on the path, so that a `random.py` in it hides nothing."""
    if folder and folder not in sys.path:
        sys.path.append(folder)


def _refuse_mixed_readings(name: str, files: list[str]) -> None:
    if files:
        raise InputError(
            f"The sweep {name!r} began under an earlier release, which read {len(files):,} of its files to other "
            f"pixels than this one does: {some(files, 3)}. Its trials cannot be mixed with new ones.\n"
            "`status`, `report` and `pull` still work. To resume it, install the release that it began with. "
            "To train on the corrected pixels, start a new sweep with name=ANOTHER."
        )
