"""Small data, settings and records that tests share."""

from functools import cache

import numpy as np
from PIL import Image

from orchestrator.records.trial import Trial, WeightsFile
from search_spaces.schema import SweepConfig
from trainables.data.prepare import prepare
from trainables.methods.jem.recipes import PLAIN
from trainables.settings import METHODS, Classifier, Jem, Network
from trainables.settings.sources import DIGITS, Data, Ood
from trainables.training.progress import Epoch

CLASSIFIER = Classifier(epochs=3, batch_size=16, lr=3e-3, warmup=5)
# The plain recipe, as in `tiny_document`: a step is then cheaper, and a rescue has a slope penalty to switch on.
JEM = Jem(epochs=3, batch_size=16, lr=1e-3, warmup=5).changed(
    PLAIN | {"sgld.steps": 3, "sgld.chains": 8, "sgld.buffer": 64}
)
# On every seed tried, so on any processor too: a setting near the edge diverges on one and not on another.
DIVERGING = JEM.changed({"lr": 0.01, "sgld.steps": 1, "sgld.step_size": 4.0, "warmup": 50, "epochs": 8})
_OWN = {
    "jem": {"sgld": JEM.sgld.changed({"start": "classes"}), "average": 0.5},
    "mc_dropout": {"network": Network(dropout=0.2, norm="batch"), "draws": 6},
    "ensemble": {"members": 2},
    "pbp": {"network": Network(name="mlp", layers=1)},
}
EVERY_METHOD = {
    name: kind(epochs=3, batch_size=16, lr=3e-3, warmup=5, **_OWN.get(name, {})) for name, kind in METHODS.items()
}
# A command whose two trials last long enough to be disturbed.
LONG = (
    "run tiny.yaml models.cnn=null models.jem.epochs=60 models.jem.epoch_steps=12 "
    "models.jem.slope_penalty=1 models.jem.guard=false --json"
)


@cache
def digits():
    """Three digits to tell apart and a fourth that is foreign: 23 batches of 16."""
    return prepare(Data(path=DIGITS, classes=("0", "1", "2")), {"nines": Ood(classes=("9",))}).training()


def tiny_document(**sections):
    return {
        "name": "tiny",
        "data": {"path": DIGITS, "classes": [0, 1, 2]},
        "ood": {"nines": {"classes": [9]}},
        "models": {
            "cnn": {"method": "classifier", "epochs": 2, "warmup": 0, "lr": {"min": 1e-3, "max": 1e-2, "log": True}},
            "jem": {
                "method": "jem",
                "recipe": "plain",
                "epochs": 2,
                "sgld": {"steps": {"values": [2, 3]}, "noise": {"min": 0.005, "max": 0.02}, "chains": 8, "buffer": 64},
            },
        },
        "search": {"trials": 2, "objective": "val/loss", "halving": False},
    } | sections


def tiny_sweep(**sections):
    return SweepConfig.parse(tiny_document(**sections))


def trial(number, scores=(), model="jem", state="finished", stalled=False, **fields):
    epochs = [Epoch(n, 10 * n, 10 * n, 1e9 + n, {"val/auroc": s}, s, stalled) for n, s in enumerate(scores, 1)]
    steps = 10 * len(epochs)
    defaults = {"params": {}, "step": steps, "work": steps, "weights": WeightsFile("1-1-10", f"hash{number}")}
    return Trial(model=model, number=number, state=state, epochs=epochs, **defaults | fields)


def picture(seed=0, size=32):
    """Smooth grey bytes that reach neither black nor white."""
    coarse = np.random.default_rng(seed).integers(30, 220, (4, 4), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((size, size), Image.Resampling.BILINEAR))


def save_pictures(folder, names, first=0):
    for seed, name in enumerate(names, first):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seed, 16)).save(folder / name, "PNG")


def findings_sheet(folder, count=60, first=0):
    """Saves images with three findings, two to a patient, from two sites. Returns the sheet's path."""
    numbers = range(first, first + count)
    save_pictures(folder, [f"{n}.png" for n in numbers], first)
    lines = ["image,patient,sex,age,site,Edema,Mass,Hernia"]
    for n in numbers:
        facts = [f"{n}.png", f"p{n // 2}", "FM"[n // 2 % 2], 20 + n // 2 % 60, ("north", "south")[n // 4 % 2]]
        marks = [n % 2, "" if n % 10 == 1 else int(n % 3 == 0), int(n % 7 == 0)]
        lines.append(",".join(map(str, [*facts, *marks])))
    (folder / "labels.csv").write_text("\n".join(lines))
    return str(folder / "labels.csv")
