"""Finds the class that implements a `method:` setting."""

from trainables.errors import InputError
from trainables.methods.base import Method
from trainables.methods.classifier import ClassifierMethod
from trainables.methods.density import DensityMethod
from trainables.methods.ensemble import EnsembleMethod
from trainables.methods.heteroscedastic import HeteroscedasticMethod
from trainables.methods.jem.features import FeatureJemMethod
from trainables.methods.jem.method import JemMethod
from trainables.methods.laplace import LaplaceMethod
from trainables.methods.loop import loop_method
from trainables.methods.mc_dropout import McDropoutMethod
from trainables.methods.pbp import PbpMethod
from trainables.settings import Classifier, Jem, Loop, Training
from trainables.settings.references import imported_subclass

_METHODS: dict[str, type[Method]] = {
    "classifier": ClassifierMethod,
    "jem": JemMethod,
    "mc_dropout": McDropoutMethod,
    "laplace": LaplaceMethod,
    "ensemble": EnsembleMethod,
    "heteroscedastic": HeteroscedasticMethod,
    "pbp": PbpMethod,
}


def method_of(settings: Training) -> type[Method]:
    if isinstance(settings, Loop):
        return loop_method(settings.own_score)
    if settings.method == "jem" and settings.network.head_only:
        return FeatureJemMethod
    if isinstance(settings, Classifier) and settings.has_outliers:
        return DensityMethod
    kind = _METHODS.get(settings.method) or imported_subclass(settings.method, Method, "GradientMethod")
    if isinstance(settings, Jem) and not issubclass(kind, JemMethod):
        raise InputError(f"{settings.method} has a JEM's keys, but is no subclass of jemsweep.JemMethod. Remove them.")
    return kind


def with_jem_keys(settings: Training) -> Training:
    """A user's subclass of the JEM is rescued as one, even if its model names none of a JEM's keys."""
    return Jem.of(settings) if issubclass(method_of(settings), JemMethod) else settings
