"""Gathers all that a sweep's workers will need, those of trials from before a change of course too."""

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
    if not started:
        return inputs
    earlier = [started.sweep_at(revision) for revision in range(started.revision + 1)]
    if not inputs.first.robust and any(one.robust for one in (sweep, *earlier)):
        inputs = replace(inputs, prepared={name: replace(one, robust=True) for name, one in inputs.prepared.items()})
    if inputs.staged:
        return inputs
    for name, model in (entry for one in earlier for entry in one.models.items()):
        size = inputs.shapes[name][1]
        needed = {
            weights_key(settings, size) for settings in model.space.boundary_settings() if settings.starts_trained
        }
        if needed - inputs.weights.keys():
            with suppress(InputError):  # they are gone, which only a trial that needs them has to say
                inputs.weights.update(first_weights_of(model, inputs.prepared[name], started.backbones, records))
    return inputs
