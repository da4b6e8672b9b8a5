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
    from jemsweep.models import calibrate, evaluate, explain, export, load, sample
    from jemsweep.planning import check, data, doctor, estimate
    from jemsweep.stored import Sweep
    from jemsweep.sweeps import list_sweeps, open_sweep, run, submit
    from trainables.errors import InputError, JemsweepError
    from trainables.evaluation.ood_scores.base import OodScore
    from trainables.methods.gradient import GradientMethod
    from trainables.methods.jem.method import JemMethod
    from trainables.methods.jem.sampler import Sampler
    from trainables.methods.jem.starts import Start

_NAMES = {
    "jemsweep.auditing": ["audit"],
    "jemsweep.comparing": ["Comparison", "compare"],
    "jemsweep.models": ["calibrate", "evaluate", "explain", "export", "load", "sample"],
    "jemsweep.planning": ["check", "data", "doctor", "estimate"],
    "jemsweep.stored": ["Sweep"],
    "jemsweep.sweeps": ["list_sweeps", "open_sweep", "run", "submit"],
    "trainables.errors": ["InputError", "JemsweepError"],
    "trainables.evaluation.ood_scores.base": ["OodScore"],
    "trainables.methods.gradient": ["GradientMethod"],
    "trainables.methods.jem.method": ["JemMethod"],
    "trainables.methods.jem.sampler": ["Sampler"],
    "trainables.methods.jem.starts": ["Start"],
}
__all__ = sorted(["metrics", *(name for names in _NAMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("jemsweep.metrics")
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'jemsweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
