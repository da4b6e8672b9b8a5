"""What all settings are made of: their base class, and the kinds of field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Annotated, Any, ClassVar, Self

FLOAT32_MAX = 3e38

PathText = Annotated[str, "a path, which is made absolute as the sweep file is read"]


def number(default: float | None, warn_above: float | None = None, **bounds: float) -> Any:
    """A numeric field. It is strict, so that `lr: true` is not taken for 1.

    Its bounds are `ge`, `gt`, `le` and `lt`. Only new input is held to them, by `SweepConfig.check_new`.
    """
    return field(default=default, metadata={"strict": True, "bounds": bounds, "warn_above": warn_above})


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
