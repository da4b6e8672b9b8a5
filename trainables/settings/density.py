"""The settings of a network whose f(x) is trained to be high on the data, with or without a sampler."""

from dataclasses import dataclass
from typing import Literal

from trainables.settings.augment import Augment
from trainables.settings.base import number
from trainables.settings.training import Training

OUTLIER_ALTERATIONS = frozenset({"rotate", "crop"})  # some made-up outliers are turned and zoomed training images


@dataclass(frozen=True, kw_only=True)
class Density(Training):
    """What a JEM shares with its control, a classifier that learns to tell the data from made-up outliers."""

    outliers: float = number(0.0, ge=0, le=1e6)  # The weight of the loss against made-up outliers. A JEM's is 1
    # f comes from a linear head of its own, and is not logsumexp(logits). If left out, it does where there are outliers
    energy_head: bool | None = None
    augment_density: bool = True  # If false, only the cross-entropy sees images that were flipped, rotated or moved
    # The images that f learns from in a step, in a batch of their own. If left out, those of the cross-entropy
    density_batch: int | None = number(None, ge=1, le=65_536)
    # Data and samples pass `together`; or `apart`, and sampling trains too. `fixed` is the default for trained weights
    batch_norm: Literal["together", "apart", "fixed"] | None = None

    @property
    def has_outliers(self) -> bool:
        return self.outliers > 0 and not self.network.head_only

    @property
    def has_energy_head(self) -> bool:
        return self.has_outliers if self.energy_head is None else self.energy_head

    @property
    def uses_unlabelled(self) -> bool:
        return self.generative or self.has_outliers

    @property
    def seen_alterations(self) -> frozenset[str]:
        return OUTLIER_ALTERATIONS if self.has_outliers else frozenset()

    @property
    def batches(self) -> dict[str, int]:
        return super().batches | {"density_batch": self.density_batch or 0}

    @property
    def batch_norm_mode(self) -> str:
        return self.batch_norm or ("fixed" if self.starts_trained else "together")

    @property
    def density_augment(self) -> Augment:
        """What the density sees. Never a dimmed, blurred or noisy image: it would learn to find those familiar."""
        return self.augment.geometric if self.augment_density else Augment()

    def ignored(self) -> dict[str, str]:
        reasons = super().ignored()
        if self.network.head_only:
            reasons["outliers"] = "they are made of images, and a frozen backbone's head sees only features"
        if self.augment.geometric == Augment() or self.network.head_only:
            reasons["augment_density"] = "no image is flipped, rotated or moved"
        if not self.uses_unlabelled:
            of_density = ("energy_head", "augment_density", "density_batch", "batch_norm")
            reasons |= dict.fromkeys(of_density, "a classifier learns no density unless it has outliers")
        return reasons
