"""What all settings are made of: their base class, and the kinds of field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, ClassVar, Self

FLOAT32_MAX = 3e38


def number(default: float | None, **bounds: float) -> Any:
    """A numeric field. It is strict, so that `lr: true` is not taken for 1.

    `ge`, `gt`, `le` and `lt` always hold. `least` and `most` hold for new input alone, so that a sweep or a model that
    is stored with a value past them still opens. A value above `usual` is taken with a warning.
    """
    return field(default=default, metadata={"strict": True, **bounds})


def mapping() -> Any:
    """A field whose keys the user chooses."""
    return field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen group of settings, which refuses keys that it does not know."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}

    def at(self, key: str) -> Any:
        """The value at a dotted key, such as `sgld.steps`."""
        return reduce(getattr, key.split("."), self)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with new values at dotted keys."""
        settings = self
        for key, value in changes.items():
            name, _, rest = key.partition(".")
            new = settings.at(name).changed({rest: value}) if rest else value
            settings = replace(settings, **{name: new})
        return settings
