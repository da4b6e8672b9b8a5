"""Where images come from, and how they are chosen and split. Plain dataclasses, like `trainables.settings`."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from trainables.settings.base import PathText, Settings, mapping, number
from trainables.settings.preprocessing import Fit
from trainables.settings.references import is_reference

DIGITS = "builtin:digits"  # scikit-learn's, which need no download
SIZE = {"ge": 4, "le": 1024}
FRACTION = {"gt": 0, "le": 1}
LABELLED = {"ge": 2, "le": 1_000_000_000}
UNLABELLED = "data.unlabelled"  # the key of that set, in a sweep file and in its table

Uncertain = Literal["ones", "zeros", "ignore", "drop"]  # what an uncertain label becomes


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The headers of a sheet of one's own. Those left out are recognised by their usual names."""

    image: str | None = None  # Its path or bare name
    label: str | None = None  # Its class, or its findings' names
    patient: str | None = None  # Its patient
    split: str | None = None  # Its split


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """Where a set of images lies, and how to read it."""

    path: PathText | tuple[PathText, ...] | None = None  # A file, a folder, s3://…, MODULE:NAME, or sheets to pool
    classes: tuple[str, ...] | None = None  # Which to keep, and in what order; all if left out
    images: PathText | None = None  # The folder of a sheet's images; the sheet's own if left out
    columns: Columns = Columns()  # A sheet's headers for each image's facts, if they are not the usual ones
    exclude: str | tuple[str, ...] = ()  # Patterns of files or folders to leave out, such as `*_mask.png` or `masks`
    keep_masks: bool = False  # Keeps the files that are named as segmentation masks
    patient_pattern: str | None = None  # A regular expression that matches the patient in a file's name or path
    # What −1 is in training: present, absent, unknown, or no image. A mapping gives each finding, and `others`, a rule
    uncertain: Uncertain | dict[str, Uncertain] = field(default="ones", hash=False)
    blank: Literal["absent", "unknown"] | None = None  # A finding's empty cell; told from the sheet if left out
    separator: str | None = None  # What joins findings in a cell, such as `space` or `|`; detected if left out
    views: Literal["frontal", "all"] = "frontal"  # Which of CheXpert's and MIMIC-CXR's to keep
    fit: Fit | None = None  # How a picture becomes square. Other sets follow the data's
    pixel_range: tuple[float, float] | None = None  # The stored values of black and white; detected if left out
    range_per_file: bool = False  # Detects that for each file, where 12-bit and 16-bit pictures are mixed
    skip_unreadable: bool = False  # Goes on without missing, empty or cut-off images, and counts them

    def __post_init__(self) -> None:
        try:
            re.compile(self.patient_pattern or "")
        except re.error as error:
            raise ValueError(f"patient_pattern is no regular expression: {error}") from None
        if self.pixel_range and self.pixel_range[0] == self.pixel_range[1]:
            raise ValueError("pixel_range needs two different values: [BLACK, WHITE]")
        if self.classes is not None and not 0 < len(self.classes) == len(set(self.classes)):
            raise ValueError("classes must name at least one class, and each only once")

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()

    @property
    def exclude_patterns(self) -> tuple[str, ...]:
        return (self.exclude,) if isinstance(self.exclude, str) else self.exclude

    @property
    def local_paths(self) -> list[str]:
        """The paths that name a local file or folder."""
        return [path for path in (*self.paths, *([self.images] if self.images else [])) if is_local(path)]

    def missing(self) -> str | None:
        return next((path for path in self.local_paths if not Path(path).exists()), None)


def is_local(path: str) -> bool:
    return path != DIGITS and not path.startswith("s3://") and not is_reference(path)


@dataclass(frozen=True, kw_only=True)
class Shares(Settings):
    """The shares of the images for validation and test. One that is left out is chosen from the size of the data."""

    val: float | None = number(None, gt=0, lt=0.5)  # For validation
    test: float | None = number(None, gt=0, lt=0.5)  # For the test


@dataclass(frozen=True, kw_only=True)
class Unlabelled(Source):
    """More images of the data's kind. Any labels and splits that they have are not used."""

    limit: int | None = number(None, ge=1)  # Takes a seeded sample of this many images

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.paths:
            raise ValueError("give the path of its images")


@dataclass(frozen=True, kw_only=True)
class Data(Source):
    """The labelled images: their source, the shape to train at, and their split."""

    # Pixels across. If left out, an array's height; for files, the backbone's input size, or 64
    size: int | None = number(None, **SIZE)
    channels: Literal[1, 3] | None = None  # Of every set. If left out, 3 if over a tenth of a sample has colour
    fit: Fit = "squeeze"
    split: Shares = Shares()  # Shares of the images. If left out, 15% each up to 5,000 images, falling to 5% at 50,000
    fraction: float = number(1.0, **FRACTION)  # Of each class's training patients. Smaller ones lie within larger ones
    # Keeps the labels of only this many training patients. Smaller numbers lie within larger ones
    labelled: int | None = number(None, **LABELLED)
    unlabelled: Unlabelled | None = None  # More training images, without labels, from which a JEM's density learns
    # A label for each finding, or with `false` one class to an image. If left out, true for the public chest X-ray sets
    multilabel: bool | None = None
    positive: str | None = None  # Of two classes, the disease. If left out, the one not named as the healthy one
    groups: tuple[str, ...] = ()  # Columns or DICOM tags by which results are broken down, besides sex, age and view

    def with_group(self, column: str | None) -> Self:
        """A copy that reads this column too, as `search.fold_by` needs."""
        if column is None or column in self.groups:
            return self
        return replace(self, groups=(*self.groups, column))


@dataclass(frozen=True, kw_only=True)
class Ood(Source):
    """Foreign images. With no path, `classes` are held out of the labelled data, or else it is a copy of that."""

    use: Literal["search", "test"] = "search"  # With `test`, the search never sees it
    limit: int | None = number(None, ge=2)  # Takes a seeded sample of this many images
    blur: float = number(0.0, ge=0, le=100)  # A Gaussian's standard deviation, in pixels at the training size
    noise: float = number(0.0, ge=0, le=10)  # A Gaussian's standard deviation, on the scale of [−1, 1]
    rotate: float = number(0.0, gt=-360, lt=360)  # Degrees anticlockwise, with black in the corners
    invert: bool = False  # Swaps black and white
    crop: float = number(1.0, ge=0.05, le=1)  # Keeps this share of each side, about the centre, and enlarges it

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.paths and not (self.classes or self.is_altered):
            raise ValueError(
                "give a path, the classes to hold out of the data, or the blur, noise, rotate, invert or crop "
                "for a copy of it"
            )
        if self.fit and not self.paths:
            raise ValueError("fit needs a path, since a set that is made of the data's own images has the data's fit")

    @property
    def alterations(self) -> set[str]:
        """The keys by which its images are altered."""
        return {key for key in ("blur", "noise", "rotate", "invert", "crop") if self.at(key) != getattr(Ood, key)}

    @property
    def is_altered(self) -> bool:
        return bool(self.alterations)


@dataclass(frozen=True, kw_only=True)
class External(Source):
    """A labelled test set from elsewhere, such as another hospital."""

    labels: dict[str, str] = mapping()  # `{THEIRS: OURS}`, for classes whose names differ
    split: Literal["train", "val", "test"] | None = None  # One of its own splits; all its images if left out

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.paths:
            raise ValueError("give the path of its images")
