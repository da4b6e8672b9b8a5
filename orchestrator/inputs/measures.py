"""Refuses, before any training, an optional measure that could not be taken."""

import logging
from itertools import chain

import numpy as np

from search_spaces.schema import ModelSearch
from trainables.data.prepared import Prepared
from trainables.errors import InputError
from trainables.evaluation.metric_names import RESERVED

log = logging.getLogger(__name__)


def check_measures(model: ModelSearch, prepared: Prepared) -> None:
    for key in chain(model.space.ranges, *model.space.tries, *model.space.recipes.values()):
        if key.partition(".")[0] in ("robustness", "samples", "metrics"):
            raise InputError(f"{key} says how all its trials are measured, so it cannot vary. Give one value.")
    for settings in model.space.pairwise_settings():
        if settings.sampling:
            from trainables.evaluation.measures.samples import can_draw  # here, since it imports torch

            if not can_draw(settings):
                what = "a model on a frozen backbone" if settings.network.head_only else "this model"
                raise InputError(
                    f"samples judges the images that a JEM draws, and jemsweep can draw none from {what}. Remove it."
                )
    for name, reference in model.space.settings(model.space.first).own_metrics.items():
        if name in RESERVED:
            raise InputError(f"{reference} would be recorded as val/{name}, which is taken. Rename the function.")
        _try_out(reference, prepared, model.objective.get(f"val/{name}", 0), model.pareto)


def _try_out(reference: str, prepared: Prepared, weight: float, is_listed: bool) -> None:
    """On the validation labels, with guesses and with answers that lean the right way."""
    from trainables.evaluation.measures.own import value_of

    labels, task = prepared.split("val").images.labels, prepared.task
    chances = np.random.default_rng(0).dirichlet(np.ones(task.logit_shape[-1]), labels.shape)
    guesses = task.of_classes(chances)
    informed = 0.2 * guesses + 0.8 * (task.truth(labels) == 1)
    if weight * (value_of(reference, labels, informed) - value_of(reference, labels, guesses)) < 0:
        if is_listed:
            raise InputError(
                f"{reference} rates guesses above right answers, but in an objective's list a higher value of your own "
                "metric counts as better. Let it return its negative."
            )
        log.warning(
            "The objective rates guesses above right answers by %s. If that is not meant, give it the weight %g.",
            *(reference, -weight),
        )
