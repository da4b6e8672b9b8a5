"""jemsweep from Python. This package is all of the public interface.

    import jemsweep
    trials = jemsweep.run("demo", "search.trials=2").trials
    predictions = jemsweep.load("best").predict("new-images")

Each name is imported on first use. So `import jemsweep` is quick, and a user's own method can import `GradientMethod`
beside the older copy of `trainables` that a logged MLflow model carries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jemsweep import metrics
    from jemsweep.models import calibrate, evaluate, export, load
    from jemsweep.sweeps import Sweep, open_sweep, run
    from trainables.errors import InputError, JemsweepError
    from trainables.evaluation.ood_scores.base import OodScore
    from trainables.methods.gradient import GradientMethod

__all__ = [
    "GradientMethod",
    "InputError",
    "JemsweepError",
    "OodScore",
    "Sweep",
    "calibrate",
    "evaluate",
    "export",
    "load",
    "metrics",
    "open_sweep",
    "run",
]

_MODULES = {
    "GradientMethod": "trainables.methods.gradient",
    "InputError": "trainables.errors",
    "JemsweepError": "trainables.errors",
    "OodScore": "trainables.evaluation.ood_scores.base",
    "Sweep": "jemsweep.sweeps",
    "calibrate": "jemsweep.models",
    "evaluate": "jemsweep.models",
    "export": "jemsweep.models",
    "load": "jemsweep.models",
    "open_sweep": "jemsweep.sweeps",
    "run": "jemsweep.sweeps",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("jemsweep.metrics")
    if name not in _MODULES:
        raise AttributeError(f"module 'jemsweep' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
