"""How one model is built and trained, as plain dataclasses.

They are the only schema: pydantic checks sweep files against these very classes. The comment above a field, or else at
the end of its line, is that key's meaning in the manual and in editors. It may import `errors`, and no torch.
"""

# ruff: noqa: F401 (these names are here to be imported)

from trainables.settings.augment import Augment
from trainables.settings.base import Settings, mapping, number
from trainables.settings.guard import Guard, Remedy
from trainables.settings.jem import Jem, Sgld
from trainables.settings.loop import Loop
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
from trainables.settings.scoring import FITTED_SCORES, OOD_SCORES, VARIANCES
from trainables.settings.training import Training
