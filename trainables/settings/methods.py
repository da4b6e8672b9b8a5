"""The settings of each method but the JEM, and the table of all methods by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from trainables.settings.base import mapping, number
from trainables.settings.density import Density
from trainables.settings.guard import Remedy
from trainables.settings.jem import Jem
from trainables.settings.network import Network
from trainables.settings.references import is_reference
from trainables.settings.scoring import VARIANCES
from trainables.settings.training import Training


@dataclass(frozen=True, kw_only=True)
class Classifier(Density):
    """An ordinary classifier."""

    method: str = "classifier"


@dataclass(frozen=True, kw_only=True)
class Sampled(Training):
    """A method whose prediction is a mean over random draws."""

    own_score: ClassVar[str] = "epistemic"
    variances: ClassVar[tuple[str, ...]] = VARIANCES

    draws: int = number(20, ge=2, le=10_000)  # Random draws whose mean is the prediction
    draw_seed: int = number(0, ge=0, le=2**64 - 1)  # Fixes those draws


@dataclass(frozen=True, kw_only=True)
class McDropout(Sampled):
    """A classifier whose dropout stays on at prediction."""

    method: str = "mc_dropout"

    def __post_init__(self) -> None:
        super().__post_init__()
        network = self.network
        if not (network.dropout or any(network.layer_dropout.values()) or is_reference(network.name)):
            raise ValueError("MC dropout needs a network with dropout: set network.dropout, to 0.1 for example")


@dataclass(frozen=True, kw_only=True)
class Laplace(Sampled):
    """A classifier with a Gaussian posterior over its last layer."""

    method: str = "laplace"


@dataclass(frozen=True, kw_only=True)
class Heteroscedastic(Sampled):
    """A classifier that learns how much noise lies on each image's logits."""

    own_score = "entropy"
    variances = ("aleatoric",)

    method: str = "heteroscedastic"


@dataclass(frozen=True, kw_only=True)
class Pbp(Sampled):
    """Probabilistic backpropagation, in which every weight of an mlp is a Gaussian."""

    method: str = "pbp"
    network: Network = Network(name="mlp")  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init or not (self.network.name == "mlp" or self.network.head_only):
            raise ValueError(
                "pbp can carry a Gaussian through an mlp of its own, and through no other layers: "
                "set network to mlp or to a backbone with `frozen: true`, and give no init"
            )

    def remedied(self, remedy: Remedy) -> dict[str, Any]:
        return {}  # it has no learning rate to lower, so a restart would only diverge again

    def check_workers(self, workers: int) -> None:
        if workers > 1:
            raise ValueError("pbp learns from one image after another, so it cannot train on several workers")

    def ignored(self) -> dict[str, str]:
        of_descent = (
            "loss optimizer lr backbone_lr momentum warmup schedule average weight_decay accumulate guard.ladder "
            "sharpness adversarial"
        )
        reasons = super().ignored() | dict.fromkeys(of_descent.split(), "pbp has no loss, optimiser or learning rate")
        reasons |= dict.fromkeys(("network.dropout", "network.layer_dropout"), "pbp's network has no dropout")
        reasons["standardize"] = "pbp always centres and scales its input"
        if self.balance != "sampling":
            reasons["balance"] = "pbp has no loss to weigh, and can balance only by sampling"
        return reasons


@dataclass(frozen=True, kw_only=True)
class Ensemble(Training):
    """Several classifiers whose probabilities are averaged."""

    own_score: ClassVar[str] = "epistemic"
    variances = VARIANCES

    method: str = "ensemble"
    members: int = number(5, ge=2, le=100)  # Networks whose probabilities are averaged

    @property
    def networks(self) -> int:
        return self.members


@dataclass(frozen=True, kw_only=True)
class OwnMethod(Training):
    """`method: MODULE:NAME`. Its settings are not in that module, so reading a sweep never runs a user's code."""

    own_score = None  # only the user's class knows it
    variances = VARIANCES

    options: dict[str, Any] = mapping()  # Its settings, which it reads as `self.settings.options`

    @property
    def uses_unlabelled(self) -> bool:
        return True  # if its class has `add_unlabelled`

    @classmethod
    def has_jem_keys(cls, keys: Iterable[str]) -> bool:
        """Whether one of these dotted keys is one that only a JEM has."""
        only_jems = Jem.__dataclass_fields__.keys() - cls.__dataclass_fields__.keys()
        return any(str(key).partition(".")[0] in only_jems for key in keys)

    def changed(self, changes: Mapping[str, Any]) -> Any:
        """A remedy may change a JEM's key, if the class has turned out to be one."""
        return Jem.of(self).changed(changes) if self.has_jem_keys(changes) else super().changed(changes)


METHODS: dict[str, type[Training]] = {
    kind.method: kind for kind in (Classifier, Jem, McDropout, Laplace, Ensemble, Heteroscedastic, Pbp)
}
