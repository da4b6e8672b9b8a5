"""The settings of a user's whole training loop."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar

from trainables.settings.base import mapping
from trainables.settings.guard import Remedy, option_key
from trainables.settings.network import Network
from trainables.settings.references import is_reference
from trainables.settings.training import Training

T = TypeVar("T")

_SHARED = ("method", "epochs", "patience", "guard", "scores", "metrics", "robustness")
LEFT_TO_THE_LOOP = tuple(field.name for field in fields(Training) if field.name not in _SHARED)


def _without_those(kind: type[T]) -> type[T]:
    """They become constants of the class, so that they are no keys and no record shows them."""
    kind.__annotations__ = kind.__annotations__ | dict.fromkeys(LEFT_TO_THE_LOOP, ClassVar)
    return kind


@dataclass(frozen=True, kw_only=True)
@_without_those
class Loop(Training):
    """`loop: MODULE:NAME`, which trains what `model: MODULE:NAME` builds."""

    method: str = "loop"
    model: str  # Your MODULE:NAME, which builds the network that `loop` trains
    loop: str  # Your MODULE:NAME, which trains `model`. It stands in the place of `method`
    options: dict[str, Any] = mapping()
    # The OOD score that stands for a loop's model. For a JEM, that is `logpx`
    own_score: Literal["msp", "logpx", "mass", "entropy"] = "msp"  # type: ignore[misc]

    def __post_init__(self) -> None:
        for key in ("model", "loop"):
            if not is_reference(self.at(key)):
                raise ValueError(f"{key} names a function of yours as MODULE:NAME, not {self.at(key)!r}")
        super().__post_init__()

    @property  # type: ignore[misc]
    def network(self) -> Network:
        return Network(name=self.model, options=self.options)

    @property
    def references(self) -> list[str]:
        return [*super().references, self.loop]

    @property
    def uses_unlabelled(self) -> bool:
        return True

    def check_workers(self, workers: int) -> None:
        if workers > 1:
            raise ValueError(f"the loop {self.loop} cannot train on several workers: give it one, with one GPU at most")

    def remedied(self, remedy: Remedy) -> dict[str, Any]:
        return {"options.lr": self.options["lr"] * remedy.lr_factor} if option_key(self, "lr") else {}

    def ignored(self) -> dict[str, str]:
        return super().ignored() | dict.fromkeys(LEFT_TO_THE_LOOP, "a loop decides that for itself")
