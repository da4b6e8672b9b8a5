"""Named sets of a JEM's settings. `recipe: NAME` lays one beneath a model's own keys."""

from typing import Any

Recipe = dict[str, Any]  # by dotted key

# The JEM's loss and sampler with nothing added. The defaults are a hybrid, from which this takes all the rest away.
PLAIN: Recipe = {
    "outliers": 0.0,
    "generative_weight": 1.0,
    "slope_penalty": 0.0,
    "sgld.steps": 20,
    "sgld.step_size": 1.0,
    "sgld.start": "uniform",
    "sgld.clamp": False,
}

# Grathwohl et al. 2019
_ORIGINAL: Recipe = PLAIN | {
    "epochs": 200,
    "optimizer": "adam",
    "lr": 1e-4,
    "warmup": 1000,
    "schedule": "steps",
    "decay_at": [160 / 200, 180 / 200],
    "decay": 0.3,
    "density_batch": 64,
    "augment.pad": 4,
    "augment.flip": True,
}

# Yang and Ji 2021. Their five inner steps of 0.2 go through a linear layer alone, so they add up to one step of 1.
_JEM_PLUS: Recipe = _ORIGINAL | {
    "epochs": 150,
    "optimizer": "sgd",
    "lr": 0.1,
    "momentum": 0.9,
    "weight_decay": 4e-4,
    "decay_at": [50 / 150, 100 / 150, 125 / 150],
    "decay": 0.2,
    "network.norm": "batch",
    "batch_norm": "apart",
    "sgld.start": "classes",
    "sgld.covariance": "full",
    "sgld.steps": 10,
    "sgld.noise": 0.0,
    "sgld.clip": 1.0,
    "sgld.clamp": True,
}

# Yang, Su and Ji 2023
_SADA: Recipe = _JEM_PLUS | {
    "epochs": 200,
    "batch_size": 128,
    "weight_decay": 5e-4,
    "decay_at": [60 / 200, 120 / 200, 180 / 200],
    "sharpness": 2.0,
    "input_noise": 0.0,
    "augment_density": False,
    "sgld.steps": 5,
    "sgld.chains": 64,
}

# Dual adversarial training (arXiv:2510.13872), with its CIFAR-10 lengths doubled for images in [-1, 1]
_DAT: Recipe = PLAIN | {
    "generative_loss": "bounded",
    "adversarial.radius": 1.0,
    "batch_norm": "fixed",
    "input_noise": 0.0,
    "sgld.sampler": "unit",
    "sgld.conditional": True,
    "sgld.start": "outliers",
    "sgld.buffer": 0,
    "sgld.steps": 50,
    "sgld.rise_at": 0.8,
    "sgld.step_size": 0.2,
    "sgld.clamp": True,
    "sgld.noise": 0.0,
}

_FEW_STEPS: Recipe = PLAIN | {
    "slope_penalty": 1.0,
    "sgld.steps": 5,
    "sgld.step_size": 2.0,
    "sgld.chains": 16,
    "sgld.buffer": 500,  # so that few chains still come back to each slot often
    "sgld.clamp": True,
}
_AVERAGED: Recipe = {"average": 0.98, "schedule": "cosine"}

RECIPES: dict[str, Recipe] = {
    "hybrid": _AVERAGED | {"augment_density": False, "density_batch": 16, "sgld.chains": 16, "sgld.buffer": 500},
    "plain": PLAIN,
    "original": _ORIGINAL,
    "jem++": _JEM_PLUS,
    "sada": _SADA,
    "dat": _DAT,
    "slope": _FEW_STEPS,
    "slope-averaged": _FEW_STEPS | _AVERAGED | {"sgld.steps": 10},
    "informed": _FEW_STEPS | {"sgld.start": "classes"},
    "informed-averaged": _FEW_STEPS | _AVERAGED | {"sgld.start": "classes"},
}
