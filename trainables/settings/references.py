"""A user's own method, network or data set, named as `MODULE:NAME`."""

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
