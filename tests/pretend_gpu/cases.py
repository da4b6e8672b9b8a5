"""What is trained on the pretend GPU, and by `make test-gpu` on a real one."""

from dataclasses import replace
from typing import NamedTuple

from jemsweep import JemMethod
from tests.samples import CLASSIFIER, EVERY_METHOD, JEM
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import Jem, Training

FEW = {"batch_size": 8, "density_batch": 4, "sgld.steps": 2, "sgld.chains": 4, "sgld.buffer": 8, "lr": 1e-3}
DAT = JEM.changed(RECIPES["dat"] | {"sgld.steps": 2, "adversarial.steps": 2})
OWN = JEM.changed({"options": {"beta": 0.5, "spread": 0.1, "margin": 5.0}})


class Penalised(JemMethod):
    def loss(self, images):
        loss, signals = super().loss(images)
        penalty = self.net.head.weight.square().mean()
        return loss + penalty, signals | {"penalty": penalty}


class Case(NamedTuple):
    settings: Training
    graphs: bool = True  # whether its step is replayed as CUDA graphs
    unlabelled: bool = False

    def changed(self, changes):
        return self._replace(settings=self.settings.changed(changes))

    def given(self, data):
        return replace(data, unlabelled=data.val.ood["nines"]) if self.unlabelled else data


CASES = {
    **{name: Case(settings) for name, settings in EVERY_METHOD.items()},
    **{name: Case(Jem().changed(recipe | FEW)) for name, recipe in RECIPES.items()},
    "dat": Case(DAT, graphs=False),  # whose number of steps rises as it trains
    "dat with fixed steps": Case(DAT.changed({"sgld.rise_at": None})),
    "outliers": Case(CLASSIFIER.changed({"outliers": 1.0, "density_batch": 4})),
    "adversarial and sharp": Case(
        CLASSIFIER.changed({"adversarial.radius": 0.5, "adversarial.steps": 2, "sharpness": 0.5})
    ),
    "unlabelled": Case(Jem().changed(FEW), unlabelled=True),
    "own sampler": Case(OWN.changed({"sgld.sampler": "tests.own_parts:FastMomentum"})),
    "own eager sampler": Case(OWN.changed({"sgld.sampler": "tests.own_parts:Momentum"}), graphs=False),
    "own start and loss": Case(
        OWN.changed({"sgld.start": "tests.own_parts:NearTheMean", "generative_loss": "tests.own_parts:hinge"})
    ),
    "own method": Case(JEM.changed({"method": f"{__name__}:Penalised"})),
    "sgd in parts": Case(
        CLASSIFIER.changed(
            {"optimizer": "sgd", "momentum": 0.9, "accumulate": 2, "balance": "weights", "loss": "squared_error"}
        )
    ),
    "jem with batch norm": Case(
        JEM.changed(
            {"network.norm": "batch", "sgld.start": "gaussian", "energy_head": True, "sgld.clip": 0.1}
            | {"standardize": True}
        )
    ),
}
