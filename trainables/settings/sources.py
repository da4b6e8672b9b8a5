"""Where images come from, and how they are chosen and split. Plain dataclasses, like `trainables.settings`."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from trainables.settings import Settings, mapping, number
from trainables.settings.preprocessing import Fit
from trainables.settings.references import is_reference

DIGITS = "builtin:digits"  # scikit-learn's, which need no download
SIZE = {"ge": 4, "le": 1024}
FRACTION = {"gt": 0, "le": 1}

Uncertain = Literal["ones", "zeros", "ignore", "drop"]  # what an uncertain label becomes


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The headers of a sheet of one's own. Those left out are recognised by their usual names."""

    image: str | None = None
    label: str | None = None
    patient: str | None = None
    split: str | None = None


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """Where a set of images lies, and how to read it."""

    path: str | tuple[str, ...] | None = None  # several only for sheets, which are pooled
    classes: tuple[str, ...] | None = None
    images: str | None = None  # the folder in which a sheet's images are looked up; the sheet's own if left out
    columns: Columns = Columns()
    exclude: str | tuple[str, ...] = ()  # patterns of files or folders to leave out, such as `*_mask.png` or `masks`
    patient_pattern: str | None = None
    uncertain: Uncertain | dict[str, Uncertain] = field(default="ones", hash=False)  # for all findings, or for each
    blank: Literal["absent", "unknown"] | None = None  # a finding's empty cell; told from the sheet if left out
    views: Literal["frontal", "all"] = "frontal"  # CheXpert and MIMIC-CXR
    fit: Fit | None = None  # the data's if left out
    pixel_range: tuple[float, float] | None = None  # the stored values of black and of white
    skip_unreadable: bool = False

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

    val: float | None = number(None, gt=0, lt=0.5)
    test: float | None = number(None, gt=0, lt=0.5)


@dataclass(frozen=True, kw_only=True)
class Data(Source):
    """The labelled images: their source, the shape to train at, and their split."""

    size: int | None = number(None, **SIZE)  # if left out, an array's own height, or 64 for files
    channels: Literal[1, 3] | None = None  # if left out, 3 only for colour images
    fit: Fit = "squeeze"
    split: Shares = Shares()
    fraction: float = number(1.0, **FRACTION)  # of the training patients
    multilabel: bool = False  # keep every image, with a label for each finding. An array of such labels needs no key
    groups: tuple[str, ...] = ()  # columns of the sheet, or DICOM tags, by which results are broken down

    def with_group(self, column: str | None) -> Self:
        """A copy that reads this column too, as `search.fold_by` needs."""
        if column is None or column in self.groups:
            return self
        return replace(self, groups=(*self.groups, column))


@dataclass(frozen=True, kw_only=True)
class Ood(Source):
    """Foreign images. With no path, `classes` are held out of the labelled data, or else it is a copy of that."""

    use: Literal["search", "test"] = "search"
    limit: int | None = number(None, ge=2)
    blur: float = number(0.0, ge=0, le=100)  # a Gaussian's standard deviation, in pixels at the training size
    noise: float = number(0.0, ge=0, le=10)  # likewise, on the scale of [-1, 1]
    rotate: float = number(0.0, gt=-360, lt=360)  # degrees, anticlockwise
    invert: bool = False
    crop: float = number(1.0, ge=0.05, le=1)  # the share of each side that is kept, about the centre, and enlarged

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
    def is_altered(self) -> bool:
        return bool(self.blur or self.noise or self.rotate or self.invert or self.crop < 1)


@dataclass(frozen=True, kw_only=True)
class External(Source):
    """A labelled test set from elsewhere, such as another hospital."""

    labels: dict[str, str] = mapping()  # from its names to the data's, where they differ
    split: Literal["train", "val", "test"] | None = None  # one of its own splits; all its images if left out

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.paths:
            raise ValueError("give the path of its images")
