"""How a stored image becomes a model's input. It is stored with every sweep and every pulled model."""

from dataclasses import dataclass
from typing import Literal

Range = tuple[float, float]  # the stored values of black and of white
Fit = Literal["squeeze", "crop", "pad"]  # how a picture that is not square becomes one

DIGITS_RANGE = (0, 16)  # of scikit-learn's digits


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """All that `data.preprocess` needs to know, so that a model meets an image the same way everywhere."""

    size: int  # pixels across
    channels: int
    fit: Fit = "squeeze"
    pixel_range: Range | None = None  # as the user gave it. It holds for every image
    detected_range: Range | None = None  # of the images that the model was trained on, if the user gave none
    range_per_file: bool = False  # whether each file that it was trained on had a range of its own

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size, self.size
