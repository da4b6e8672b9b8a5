"""The settings of what is done to training images: random changes, and attacks."""

from dataclasses import dataclass, replace

from trainables.settings.base import Settings, number


@dataclass(frozen=True, kw_only=True)
class Augment(Settings):
    """Random changes to each training image."""

    flip: bool = False  # Mirrors it left to right, half of the time. That moves the heart
    rotate: float = number(0.0, ge=0, le=180)  # Turns it by up to these degrees, either way
    crop: float = number(0.0, ge=0, le=0.9)  # Cuts away up to this share of the side, and enlarges the rest
    pad: int = number(0, ge=0, le=256)  # Mirrors this many pixels around it, and cuts out a window of its size
    shift: float = number(0.0, ge=0, le=0.5)  # Moves it by up to this share of the side
    scale: float = number(0.0, ge=0, le=0.9)  # Enlarges it by a factor within 1 ± this
    brightness: float = number(0.0, ge=0, le=1)  # Adds or takes up to this share of the range from black to white
    contrast: float = number(0.0, ge=0, le=1)  # Multiplies its contrast by a factor within 1 ± this
    gamma: float = number(0.0, ge=0, le=2)  # Raises it to a power whose logarithm is within ± this
    blur: float = number(0.0, ge=0, le=100)  # A blur's largest standard deviation, in pixels
    noise: float = number(0.0, ge=0, le=10)  # The noise's largest standard deviation, on the scale of [−1, 1]

    @property
    def geometric(self) -> "Augment":
        """The changes that only move the picture."""
        return replace(self, brightness=0.0, contrast=0.0, gamma=0.0, blur=0.0, noise=0.0)


@dataclass(frozen=True, kw_only=True)
class Adversarial(Settings):
    """Adversarial training (Madry et al. 2018): the cross-entropy sees each image after an attack on it."""

    radius: float = number(0.0, ge=0, le=1000)  # The attack's largest L2 change, for images in [−1, 1]. 0 is no attack
    steps: int = number(10, ge=1, le=1000)  # Of the attack. Together they are twice as long as the radius
