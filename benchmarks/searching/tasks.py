"""The small tasks on which JEM trainings were recorded. Each is a sweep, so that it can also be run live:

python -m benchmarks.searching.tasks mnist > mnist.yaml
"""

import json
import sys
from typing import Any

METRICS = ("auroc", "ood/auroc", "ece")
OBJECTIVE = {"val/auroc": 1, "val/ood/auroc": 0.25, "val/ece": -0.5}  # that of the preset `demo`
RANGES = {
    "lr": {"min": 3e-4, "max": 1e-1, "log": True},
    "steps": {"min": 2, "max": 20, "log": True},
    "step_size": {"min": 0.25, "max": 4, "log": True},
    "noise": {"min": 0.003, "max": 0.03, "log": True},
}
# PneumoniaMNIST's training part as `images` and `labels`. Its own test part is so unlike its validation part that no
# search can do better on it than chance.
PNEUMONIA = {"path": "pneumonia-train.npz", "size": 8, "split": {"val": 0.15, "test": 0.45}}


def _sweep(data: dict[str, Any], ood: dict[str, Any], recipe: str, epoch_steps: int = 20) -> dict[str, Any]:
    sgld = {key: RANGES[key] for key in ("steps", "step_size", "noise")} | {"chains": 8, "buffer": 200}
    jem = {"method": "jem", "recipe": recipe, "network": "convnet", "epochs": 10, "epoch_steps": epoch_steps}
    jem |= {"batch_size": 32, "schedule": "cosine", "warmup": 20, "scores": [], "lr": RANGES["lr"], "sgld": sgld}
    return {"data": data, "ood": {"foreign": ood}, "models": {"jem": jem}, "search": {"objective": OBJECTIVE}}


def _cifar(size: int, **more: Any) -> dict[str, Any]:
    data = {"path": "cifar10.npz", "size": size, "classes": ["0", "1", "2", "3"], "split": {"val": 0.03}}
    return _sweep(data, {"classes": ["8", "9"], "limit": 1200}, "hybrid", **more)


def _mnist(size: int, **more: Any) -> dict[str, Any]:
    data = {"path": "mnist5k.npz", "size": size, "split": {"val": 0.15, "test": 0.35}}
    return _sweep(data, {"classes": ["8", "9"]}, "informed-averaged", **more)


def _animals(size: int, **more: Any) -> dict[str, Any]:
    """CIFAR-10's deer, dogs, frogs and horses, which the task `cifar10` lacks. Aeroplanes and cars are foreign."""
    data = {"path": "cifar10.npz", "size": size, "classes": ["4", "5", "6", "7"], "split": {"val": 0.04}}
    return _sweep(data, {"classes": ["0", "1"], "limit": 1600}, "plain", **more)


TASKS = {
    "digits": _sweep({"path": "builtin:digits", "split": {"val": 0.2, "test": 0.4}}, {"classes": ["8", "9"]}, "plain"),
    "pneumonia": _sweep(PNEUMONIA, {"path": "nih14", "limit": 1500}, "hybrid"),
    "cifar10": _cifar(12),
    "cifar10-pilot": _cifar(8, epoch_steps=8),
    "mnist": _mnist(10),
    "animals": _animals(8),
    "animals-pilot": _animals(6, epoch_steps=8),
    "mnist-pilot": _mnist(8, epoch_steps=8),
}

if __name__ == "__main__":
    print(json.dumps(TASKS[sys.argv[1]]))
