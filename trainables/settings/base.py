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
        """The value at a dotted key, such as `sgld.steps` or `options.lr`."""
        return reduce(_below, key.split("."), self)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with new values at dotted keys. They are checked together, so their order does not matter."""
        return _changed(self, changes)


def _below(section: Any, name: str) -> Any:
    return section[name] if isinstance(section, dict) else getattr(section, name)


def _changed(section: Any, changes: Mapping[str, Any]) -> Any:
    new = {key: value for key, value in changes.items() if "." not in key}
    for name in {key.partition(".")[0] for key in changes if "." in key}:
        inner = {key.partition(".")[2]: value for key, value in changes.items() if key.startswith(f"{name}.")}
        new[name] = _changed(new[name] if name in new else _below(section, name), inner)
    return section | new if isinstance(section, dict) else replace(section, **new)
