"""Stands in for `trainables.serving`, the loader that models in MLflow name if they were logged before 0.2.0.

Such a model carries its own `trainables`, but MLflow cannot use that in a process that has imported this one.
"""

from importlib import import_module


def _load_pyfunc(path: str) -> object:
    return import_module("trainables.inference.serving").load_served(path)  # only now, since it imports torch
