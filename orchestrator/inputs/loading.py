"""All that a sweep needs before it trains: decoded images, the user's code, and weights to start from."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from orchestrator.inputs.backbones import pins
from orchestrator.inputs.first_weights import backbone_size, first_weights_of, sample_judge, weights_key
from orchestrator.inputs.measures import check_measures
from orchestrator.inputs.mirror import mirrored
from orchestrator.inputs.sizes import holds_files, kept_sizes
from orchestrator.inputs.tables import stored_table, table_for
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from search_spaces.schema import SweepConfig
from trainables.data.dataset import Shape
from trainables.data.locate import ChangedData
from trainables.data.prepare import Preparation, prepare
from trainables.data.prepared import Prepared
from trainables.errors import InputError, blaming
from trainables.migrations.tables import preparation_for
from trainables.settings import Training


@dataclass(frozen=True)
class Inputs:
    """The decoded images and first weights of a sweep's models."""

    prepared: dict[str, Prepared]  # for each model. Those of one size share theirs, and all are split alike
    weights: dict[str, Path] = field(default_factory=dict)  # to start from, by `weights_key`; and cached features
    staged: str | None = None  # the name of their index, if the files are to be fetched from the store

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

    def with_each(self, change: Callable[[Prepared], Prepared]) -> Self:
        """With a change to the images of every size."""
        by_shape = {prepared.data.shape: prepared for prepared in self.prepared.values()}
        changed = {shape: change(prepared) for shape, prepared in by_shape.items()}
        return replace(self, prepared={name: changed[shape] for name, shape in self.shapes.items()})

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

    def sample_backbone(self, model: str, settings: Training) -> Path | None:
        """The file of the backbone that judges the model's samples, if they are judged."""
        judge = sample_judge(settings)
        return self.first_weights(model, judge) if judge else None


def load_inputs(sweep: SweepConfig, started: SweepRecord | None = None, records: Records | None = None) -> Inputs:
    """A sweep that has `started` keeps the table, sizes and backbones that it began with. `records` holds them."""
    file = sweep.file
    find_code(file.code)
    data = mirrored(file.data).with_group(file.search.fold_by)
    data = replace(data, unlabelled=data.unlabelled and mirrored(data.unlabelled))
    ood = {name: mirrored(source) for name, source in file.ood.items()}
    tests = {name: mirrored(source) for name, source in file.tests.items()}
    stored = stored_table(records, started) if started and records else None
    stored = table_for(stored, started.sweep, sweep) if stored and started else None
    kind = preparation_for(started.reading, started.sweep.name) if started else Preparation
    pinned = dict(started.backbones) if started else {}
    sizes: dict[str, int | None] = dict.fromkeys(sweep.models) | kept_sizes(sweep, started)
    for name, model in sweep.models.items():
        if not sizes[name] and holds_files(data):
            with blaming(f"models.{name}"):
                sizes[name] = backbone_size(model, pinned, records)
    by_size = {}
    try:
        for size in dict.fromkeys(sizes.values()):
            by_size[size] = prepare(replace(data, size=size), ood, file.seed, False, tests, sweep.robust, stored, kind)
            stored = by_size[size].to_store()  # so that every size is split alike
    except ChangedData as error:
        raise InputError(
            f"{error} Point it at the data that it began with, or start a new one with name=ANOTHER."
        ) from None
    inputs = Inputs({name: by_size[size] for name, size in sizes.items()})
    sweep.check_objectives(inputs.first.classes, inputs.first.task.multilabel)

    for name, model in sweep.models.items():
        with blaming(f"models.{name}"):
            check_measures(model, inputs.prepared[name])
            inputs.first.check_labelled(model.data.labelled)
            inputs.weights.update(first_weights_of(model, inputs.prepared[name], inputs.backbones | pinned, records))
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
