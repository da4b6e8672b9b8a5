"""Gathers all that a sweep's workers will need, also for the trials from before it was changed."""

from contextlib import suppress
from dataclasses import replace

from orchestrator.inputs.first_weights import first_weights_of, weights_key
from orchestrator.inputs.loading import Inputs, load_inputs
from orchestrator.records.storage import Records
from search_spaces.schema import SweepConfig
from trainables.errors import InputError


def gathered(records: Records, sweep: SweepConfig, inputs: Inputs | None = None) -> Inputs:
    """The sweep's inputs, loaded unless they are given, with what its earlier networks and objectives need."""
    started = records.find_sweep()
    inputs = inputs or load_inputs(sweep, started, records)
    earlier = [started.sweep_at(revision) for revision in range(started.revision + 1)] if started else []
    robust = any(one.robust for one in (sweep, *earlier))
    repeats = max(model.repeats for one in (sweep, *earlier) for model in one.models.values())
    search = sweep.file.search
    inputs = inputs.with_each(
        lambda one: replace(one, robust=robust).with_resplits(repeats, search.folds, search.fold_by)
    )
    if inputs.staged or not started:
        return inputs
    for name, model in (entry for one in earlier for entry in one.models.items()):
        size = inputs.shapes[name][1]
        needed = {
            weights_key(settings, size) for settings in model.space.pairwise_settings() if settings.starts_trained
        }
        if needed - inputs.weights.keys():
            with suppress(InputError):  # they are gone, which only a trial that needs them has to say
                inputs.weights.update(first_weights_of(model, inputs.prepared[name], started.backbones, records))
    return inputs
