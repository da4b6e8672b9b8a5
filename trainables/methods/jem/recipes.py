"""Named sets of a JEM's settings. `recipe: NAME` lays one beneath a model's own keys."""

from typing import Any

Recipe = dict[str, Any]  # by dotted key

_FEW_STEPS: Recipe = {
    "slope_penalty": 1.0,
    "sgld.steps": 5,
    "sgld.step_size": 2.0,
    "sgld.chains": 16,
    "sgld.buffer": 500,  # so that few chains still come back to each slot often
    "sgld.clamp": True,
}
_AVERAGED: Recipe = {"average": 0.98, "schedule": "cosine"}

RECIPES: dict[str, Recipe] = {
    # Grathwohl et al. 2019
    "original": {"slope_penalty": 0.0, "sgld.start": "uniform", "sgld.steps": 20},
    # Yang and Ji 2021
    "jem++": {
        "slope_penalty": 0.0,
        "sgld.start": "classes",
        "sgld.steps": 10,
        "sgld.clip": 0.1,
        "network.norm": "batch",
    },
    # Yang et al. 2023, without its sharpness-aware steps
    "sada": {
        "slope_penalty": 0.0,
        "sgld.start": "classes",
        "sgld.steps": 5,
        "sgld.clip": 0.1,
        "sgld.clamp": True,
        "network.norm": "batch",
        "augment.rotate": 7.0,
        "augment_density": False,
    },
    "slope": _FEW_STEPS,
    "slope-averaged": _FEW_STEPS | _AVERAGED | {"sgld.steps": 10},
    "informed": _FEW_STEPS | {"sgld.start": "classes"},
    "informed-averaged": _FEW_STEPS | _AVERAGED | {"sgld.start": "classes"},
}
