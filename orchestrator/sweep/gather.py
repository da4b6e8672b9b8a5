"""Gathers all that a sweep's workers will need, those of trials from before a change of course too."""

from contextlib import suppress

from orchestrator.inputs.first_weights import first_weights_of, weights_key
from orchestrator.inputs.loading import Inputs, load_inputs
from orchestrator.records.sweep import Records
from search_spaces.schema import Sweep
from trainables.errors import InputError


def gathered(records: Records, sweep: Sweep, inputs: Inputs | None = None) -> Inputs:
    """The sweep's inputs, loaded unless they are given, with the first weights of the networks that it once had."""
    started = records.find_sweep()
    inputs = inputs or load_inputs(sweep, started, records)
    if not started or inputs.staged:
        return inputs
    for revision in range(started.revision + 1):
        for name, model in started.sweep_at(revision).models.items():
            size = inputs.shapes[name][1]
            needed = {weights_key(settings, size) for settings in model.space.edges() if settings.starts_trained}
            if needed - inputs.weights.keys():
                with suppress(InputError):  # they are gone, which only a trial that needs them has to say
                    inputs.weights.update(first_weights_of(model, inputs.prepared[name], started.backbones, records))
    return inputs
