"""Finds the class of a JEM's sampler or start, whether it is built in or a user's."""

from collections.abc import Mapping
from typing import TypeVar

from trainables.errors import InputError
from trainables.settings.references import imported

T = TypeVar("T")


def class_named(name: str, built_in: Mapping[str, type[T]], base: type[T]) -> type[T]:
    kind = built_in.get(name) or imported(name)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{name} must be a subclass of jemsweep.{base.__name__}.")
    return kind
