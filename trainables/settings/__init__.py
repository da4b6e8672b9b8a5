"""How one model is built and trained, as plain dataclasses.

They are the only schema: pydantic checks sweep files against these very classes, and reads each field's bounds from
its metadata. It may import `errors`, and no torch.
"""

from trainables.settings.base import Settings, mapping, number
from trainables.settings.jem import Jem, Sgld
from trainables.settings.methods import (
    METHODS,
    Classifier,
    Ensemble,
    Heteroscedastic,
    Laplace,
    McDropout,
    OwnMethod,
    Pbp,
    Sampled,
)
from trainables.settings.network import NETWORKS, TORCHVISION, WEIGHT_FILES, Network
from trainables.settings.training import FITTED_SCORES, LADDER, OOD_SCORES, VARIANCES, Augment, Guard, Remedy, Training

__all__ = [
    "FITTED_SCORES",
    "LADDER",
    "METHODS",
    "NETWORKS",
    "OOD_SCORES",
    "TORCHVISION",
    "VARIANCES",
    "WEIGHT_FILES",
    "Augment",
    "Classifier",
    "Ensemble",
    "Guard",
    "Heteroscedastic",
    "Jem",
    "Laplace",
    "McDropout",
    "Network",
    "OwnMethod",
    "Pbp",
    "Remedy",
    "Sampled",
    "Settings",
    "Sgld",
    "Training",
    "mapping",
    "number",
]
