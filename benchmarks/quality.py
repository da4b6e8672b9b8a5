"""How good are the presets' models? Every choice is made on validation data.

    python benchmarks/quality.py sweep data.path=pneumoniamnist.npz ood.nih.path=nih ood.nih.use=test

xray     runs that preset with three seeds, and prints each one's time and its winners' test metrics
cifar10  runs that preset scaled down for CPUs, with one small network and the same steps for all
sweep    runs the preset `transfer`, and prints its time and its winners' test metrics
review   pulls its best model, and prints what `predict` flags, and what `calibrate` on half of the test set gives
speed    times 20 frozen trials, whose features the stage `sweep` has left in the cache
choice   asks whether val/robust/auroc picks a better frozen head than val/auroc does
density  sets a JEM on frozen features against the Gaussian that it tilts

The arguments after the stage are the sweep's overrides, and must be the same for the last five.
"""

import argparse
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

import jemsweep
from orchestrator.inputs.loading import Inputs, load_inputs
from search_spaces.loading import load_sweep
from trainables.data.dataset import ImageSet
from trainables.evaluation.evaluate import evaluate
from trainables.evaluation.metrics import ood_detection
from trainables.methods.jem.recipes import PLAIN
from trainables.settings import Jem, Training
from trainables.training.trainer import Trainer

SHOWN = r"^(val|val/robust|test)/auroc$|^test/(accuracy|ece|calibrated/ece)$|^test/ood/\w+/(combined|pca|logpx)/auroc"
COMPARED = r"^test/(auroc|accuracy|ece|adversarial/accuracy|shifted/3/(auroc|ece)|ood/\w+/(logpx|combined)/auroc)$"
ALL_BUT_FROZEN = [f"models.{name}=null" for name in ("tuned", "cnn", "jem")]
NO_REPEATS = "search.repeats=0"  # where only the winners are read
SCALED_DOWN = {"epochs": 10, "epoch_steps": 250, "warmup": 100, "robustness": False}


def xray(overrides: list[str]) -> None:
    each = []
    for seed in range(3):
        attacked = [f"models.{name}.robustness=true" for name in load_sweep("xray", overrides).models]
        started = time.perf_counter()
        finished = jemsweep.run("xray", NO_REPEATS, *attacked, *overrides, f"seed={seed}", f"name=xray-{seed}")
        each.append(_winners(finished).set_index("model").filter(regex=COMPARED))
        print(f"Seed {seed}, in {(time.perf_counter() - started) / 60:.1f} minutes:\n{each[-1].T.round(3)}", flush=True)
    print(pd.concat(each).groupby("model").agg(["mean", "min", "max"]).stack().T.round(3).to_string())


def cifar10(overrides: list[str]) -> None:
    smaller = ["data.size=16", NO_REPEATS]
    for name, model in load_sweep("cifar10", overrides).models.items():
        network = f"{{name: convnet4, norm: {model.space.settings({}).network.norm}}}"
        smaller += [f"models.{name}.{key}={value}" for key, value in (SCALED_DOWN | {"network": network}).items()]
    finished = jemsweep.run("cifar10", *smaller, *overrides)
    print(_winners(finished).set_index("model").filter(regex=f"{COMPARED}|restarts|state").T.to_string())


def sweep(overrides: list[str]) -> None:
    started = time.perf_counter()
    finished = jemsweep.run("transfer", *overrides)
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes")
    print(_winners(finished).filter(regex=SHOWN).T.round(3).to_string())


def review(overrides: list[str]) -> None:
    study = load_sweep("transfer", overrides)
    finished = jemsweep.open_sweep(study.name)
    best = _winners(finished)["model"].iloc[0]
    test = load_inputs(study).prepared[best].split("test")
    with TemporaryDirectory() as folder:
        pulled = finished.pull(best, to=Path(folder, "best"))
        model = jemsweep.load(pulled)
        for name, images in {"test": test.images, **test.ood}.items():
            reasons = model.predict(_pictures(images))["reason"].fillna("")
            print(f"{best} calls {reasons.str.contains('foreign').mean():.1%} of {len(images)} {name} images foreign")

        in_first = test.images.patients % 2 == 0
        halves = [Path(folder, "first.npz"), Path(folder, "second.npz")]
        for file, rows in zip(halves, (in_first, ~in_first), strict=True):
            half = test.images.subset(rows)
            np.savez(file, images=_pictures(half), labels=half.labels)
        for site in (pulled, jemsweep.calibrate(pulled, halves[0], Path(folder, "site"))):
            metrics = jemsweep.evaluate(site, data=halves[1])
            print(site.name, {name: round(metrics[f"test/{name}"], 3) for name in ("ece", "calibrated/ece")})


def speed(overrides: list[str]) -> None:
    only_frozen = [*ALL_BUT_FROZEN, "models.frozen.trials=20", NO_REPEATS]
    with TemporaryDirectory() as store:
        started = time.perf_counter()
        jemsweep.run("transfer", *overrides, *only_frozen, store=store)
        print(f"20 frozen trials, with the winner's test and the report: {time.perf_counter() - started:.0f} s")


def choice(overrides: list[str]) -> None:
    inputs, frozen = _frozen(overrides)
    rows = []
    for early_layers, lr, noise in product((False, True), (1e-4, 1e-3, 1e-2), (0.0, 1.0, 3.0)):
        changes = {"network.early_layers": early_layers, "lr": lr, "input_noise": noise, "epochs": 5}
        rows.append(_trained(frozen.changed(changes), inputs)[1])
    heads = pd.DataFrame(rows)
    tested = heads["test/auroc"]
    print(f"{len(heads)} heads have test AUROCs from {tested.min():.3f} to {tested.max():.3f}")
    for name in ("val/auroc", "val/robust/auroc"):
        correlation = heads[name].corr(tested, method="spearman")
        print(f"{name} picks {tested[heads[name].idxmax()]:.3f}; its rank correlation with them is {correlation:.2f}")


def density(overrides: list[str]) -> None:
    inputs, frozen = _frozen(overrides)
    network = frozen.network.changed({"early_layers": False})
    settings = Jem(network=network, lr=3e-3, schedule="cosine").changed(PLAIN | {"sgld.steps": 10})
    trainer, metrics = _trained(settings, inputs)
    print(f"test AUROC {metrics['test/auroc']:.3f}, after {len(trainer.progress.restarts)} restarts")

    def gaussian(images: ImageSet) -> np.ndarray:
        assert trainer.encoder
        whitened = trainer.scaling(torch.from_numpy(trainer.encoder.features(images)["last"]))
        return -whitened.flatten(1).square().sum(dim=1).numpy() / 2

    test = inputs.prepared["frozen"].split("test")
    for name, images in test.ood.items():
        alone = ood_detection(gaussian(test.images), gaussian(images)).auroc
        print(f"{name}: logpx {metrics[f'test/ood/{name}/logpx/auroc']:.3f}, the Gaussian alone {alone:.3f}")


def _winners(finished: jemsweep.Sweep) -> pd.DataFrame:
    """The best on validation data first."""
    return finished.trials.loc[list(finished.best.values())].sort_values("objective", ascending=False)


def _pictures(images: ImageSet) -> np.ndarray:
    """(images, height, width, channels)."""
    return np.moveaxis(images.take(slice(None)), 1, -1)


def _frozen(overrides: list[str]) -> tuple[Inputs, Training]:
    study = load_sweep("transfer", [*overrides, *ALL_BUT_FROZEN])
    return load_inputs(study), study.models["frozen"].space.lowest_and_highest()[0]


def _trained(settings: Training, inputs: Inputs) -> tuple[Trainer, dict[str, float]]:
    """With the last epoch's validation and test metrics."""
    prepared, backbone = inputs.prepared["frozen"], inputs.first_weights("frozen", settings)
    assert backbone
    trainer = Trainer(settings, prepared.training(), first_weights=load_file(backbone))
    list(trainer.run())
    test = evaluate(trainer.settings, trainer.method.model, prepared.classes, prepared.split("test"), "test")
    return trainer, trainer.progress.epochs[-1].metrics | test.metrics


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (xray, cifar10, sweep, review, speed, choice, density)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("overrides", nargs="+", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    stages[arguments.stage](arguments.overrides)
