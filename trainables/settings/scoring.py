"""The settings of what is measured of a model."""

# ruff: noqa: RUF009 (a frozen default may be shared)

import re
from dataclasses import dataclass
from typing import ClassVar

from trainables.errors import suggestion
from trainables.settings.base import PathText, Settings, number
from trainables.settings.network import HUB_NAME, Network
from trainables.settings.references import is_reference

OOD_SCORES = ("msp", "logpx", "mass", "entropy")
VARIANCES = ("epistemic", "aleatoric")
FITTED_SCORES = ("knn", "mahalanobis", "residual", "pca", "combined")  # on the training images, after training
MOST_METRICS = 20


@dataclass(frozen=True, kw_only=True)
class Robustness(Settings):
    """The attack under which a model is measured."""

    # Its L2 radius, for images in [−1, 1]. If left out, 1 at 28 to 32 px, and beyond those in proportion to the side
    radius: float | None = number(None, gt=0, le=10_000)
    steps: int = number(20, ge=1, le=1000)  # Of projected gradient descent
    images: int = number(1000, ge=2, le=10_000)  # Test images, at most, that are attacked and shifted

    def radius_at(self, size: int) -> float:
        """By default each pixel may change as much at every size. At 224 px that is near ImageNet's usual radius."""
        return self.radius or size / min(max(size, 28), 32)


@dataclass(frozen=True, kw_only=True)
class Samples(Settings):
    """How the images that a model draws are judged."""

    backbone: str = "timm/resnet18.a1_in1k"  # OWNER/NAME of the network on whose features they are compared
    path: PathText | None = None  # A folder with that backbone's `config.json` and weights. Nothing is then fetched
    input_size: int | None = number(None, ge=4, le=2048)  # Pixels across inside it, if not its own
    count: int = number(1000, ge=2, le=5000)  # Samples, which are compared with up to as many test images
    steps: int | None = number(None, ge=1, le=100_000)  # Of the sampler, if not as many as `jemsweep sample` takes

    def __post_init__(self) -> None:
        if not re.fullmatch(HUB_NAME, self.backbone):
            raise ValueError(f"a backbone is named OWNER/NAME, such as facebook/dinov2-small, not {self.backbone!r}")

    @property
    def network(self) -> Network:
        return Network(name=self.backbone, path=self.path, input_size=self.input_size, frozen=True)


@dataclass(frozen=True, kw_only=True)
class Scoring(Settings):
    """Which model it is, and what is measured of it."""

    own_score: ClassVar[str | None] = "msp"  # the OOD score that stands for the method
    generative: ClassVar[bool] = False  # whether it draws samples, in training and from a pulled model
    variances: ClassVar[tuple[str, ...]] = ()  # those of VARIANCES that its predictions have

    method: str  # How it is trained and predicts
    network: Network = Network()  # A name or `wrn-DEPTH-WIDTH` may stand alone
    # OOD scores besides `msp`, `logpx` and the method's own. If left out, all; on a backbone, all but `mass`
    scores: tuple[str, ...] | None = None
    metrics: tuple[str, ...] = ()  # Up to 20 of your own functions of labels and probabilities, each as MODULE:NAME
    robustness: Robustness | bool = False  # Measures it under attack, and on copies that are shifted more and more
    samples: Samples | bool | str = False  # Measures the images that it draws. A backbone's name may stand alone

    def __post_init__(self) -> None:
        known = (*OOD_SCORES, *self.variances, *FITTED_SCORES)
        for name in self.scores or ():
            if name not in known and not is_reference(name):
                raise ValueError(f"scores names {name!r}, which {self.method} does not have. {suggestion(name, known)}")
        if not all(map(is_reference, self.metrics)) or len(self.metrics) > MOST_METRICS:
            raise ValueError(f"metrics lists up to {MOST_METRICS} of your own functions, each as MODULE:NAME")
        if len(self.own_metrics) < len(self.metrics):
            raise ValueError("metrics has two functions of one name, which would be recorded as one: rename one")
        _ = self.sampling  # which refuses a name that is no backbone's

    @property
    def attack(self) -> Robustness | None:
        return Robustness() if self.robustness is True else self.robustness or None

    @property
    def sampling(self) -> Samples | None:
        if isinstance(self.samples, str):
            return Samples(backbone=self.samples)
        return Samples() if self.samples is True else self.samples or None

    @property
    def own_metrics(self) -> dict[str, str]:
        """Each MODULE:NAME, by its NAME."""
        return {reference.rpartition(":")[2]: reference for reference in self.metrics}

    def wants(self, score: str) -> bool:
        """Whether that OOD score is computed. Review needs `msp`, `logpx` and the method's own, so those always are."""
        if score in ("msp", "logpx", self.own_score, *self.variances):
            return True
        if self.scores is None:
            return score != "mass" or not self.network.is_backbone  # `mass` takes a backward pass for each image
        return score in self.scores

    @property
    def references(self) -> list[str]:
        """The user's own code that it needs."""
        return list(filter(is_reference, (self.method, self.network.name, *(self.scores or ()), *self.metrics)))
