"""The loader that every logged MLflow model names, so this path stays."""

from trainables.inference.serving import load_served as _load_pyfunc

__all__ = ["_load_pyfunc"]
