"""A user's own class or function, named as `MODULE:NAME`."""

import re
from importlib import import_module
from typing import Any

from trainables.errors import InputError, gist

REFERENCE = r"(?!builtin:)[^\W\d][\w.]*:[^\W\d]\w*"


def is_reference(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(REFERENCE, name) is not None


def imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    try:
        return getattr(import_module(module), name)
    except Exception as error:  # the user's module may raise anything
        raise InputError(
            f"Cannot import {reference} ({type(error).__name__}: {gist(error)}). "
            "Its module must be installed, or lie beside the sweep file; for a pulled model, in the current folder."
        ) from error


def imported_subclass(reference: str, base: type, public_name: str | None = None) -> Any:
    """`public_name` is that of the class from which users derive theirs, if it is not `base`."""
    kind = imported(reference)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{reference} must be a subclass of jemsweep.{public_name or base.__name__}.")
    if missing := getattr(kind, "__abstractmethods__", None):
        raise InputError(f"The class {reference} must define `{min(missing)}`.")
    return kind
