"""Ways to train a network and to ask it how sure it is. Each is one small file, and one class in `settings`."""

from trainables.methods.base import Method
from trainables.methods.classifier import ClassifierMethod
from trainables.methods.jem import JemMethod
from trainables.settings import Training

_METHODS: dict[str, type[Method]] = {"classifier": ClassifierMethod, "jem": JemMethod}


def method_of(settings: Training) -> type[Method]:
    return _METHODS[settings.method]
