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
    from jemsweep.auditing import audit
    from jemsweep.comparing import Comparison, compare
    from jemsweep.models import calibrate, evaluate, export, load, sample
    from jemsweep.planning import check, data, doctor, estimate
    from jemsweep.stored import Sweep
    from jemsweep.sweeps import list_sweeps, open_sweep, run, submit
    from trainables.errors import InputError, JemsweepError
    from trainables.evaluation.ood_scores.base import OodScore
    from trainables.methods.gradient import GradientMethod

__all__ = [
    "Comparison",
    "GradientMethod",
    "InputError",
    "JemsweepError",
    "OodScore",
    "Sweep",
    "audit",
    "calibrate",
    "check",
    "compare",
    "data",
    "doctor",
    "estimate",
    "evaluate",
    "export",
    "list_sweeps",
    "load",
    "metrics",
    "open_sweep",
    "run",
    "sample",
    "submit",
]

_MODULES = {
    "Comparison": "jemsweep.comparing",
    "GradientMethod": "trainables.methods.gradient",
    "InputError": "trainables.errors",
    "JemsweepError": "trainables.errors",
    "OodScore": "trainables.evaluation.ood_scores.base",
    "Sweep": "jemsweep.stored",
    "audit": "jemsweep.auditing",
    "calibrate": "jemsweep.models",
    "check": "jemsweep.planning",
    "compare": "jemsweep.comparing",
    "data": "jemsweep.planning",
    "doctor": "jemsweep.planning",
    "estimate": "jemsweep.planning",
    "evaluate": "jemsweep.models",
    "export": "jemsweep.models",
    "list_sweeps": "jemsweep.sweeps",
    "load": "jemsweep.models",
    "open_sweep": "jemsweep.sweeps",
    "run": "jemsweep.sweeps",
    "sample": "jemsweep.models",
    "submit": "jemsweep.sweeps",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("jemsweep.metrics")
    if name not in _MODULES:
        raise AttributeError(f"module 'jemsweep' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
