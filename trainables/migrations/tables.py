"""The table of a sweep or a model from before format 4, which stored none.

Its data is read anew without the mends that have come since, and its fingerprints tell whether that gave the table that
it had. The rest of the package knows only today's rules.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from trainables.data.decoding import dicom, png
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.signatures import HEAD_BYTES, format_of
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.files import Files
from trainables.data.importing import SweepSources
from trainables.data.prepare import Preparation
from trainables.data.sheets.columns import PATIENT_FOLDER
from trainables.errors import InputError, some
from trainables.migrations.catalogs import UnmendedSources
from trainables.migrations.models import FIRST_READING
from trainables.settings.sources import Source

DICOM_CHANGES = (
    "VOILUTSequence",
    "ModalityLUTSequence",
    "PixelPaddingValue",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
)


class UnmendedPreparation(Preparation):
    """Splits were taken as they were given, and copies of an image were parted."""

    @cached_property
    def sources(self) -> SweepSources:
        return UnmendedSources(self.data, self.ood, self.seed, self.read)

    def read(self, source: Source, *arguments: Any) -> Catalog:
        return read_catalog(source, *arguments)

    def separated(self, catalog: Catalog, *_: Any) -> Catalog:
        return catalog

    def only_foreign(self, catalog: Catalog, *_: Any) -> Catalog:
        return catalog


@dataclass
class FirstPreparation(UnmendedPreparation):
    """With `trains_on`, a sweep's name, it refuses files whose pixels may have changed: trials must not be mixed."""

    trains_on: str | None = None

    def read(self, source: Source, *arguments: Any) -> Catalog:
        catalog = _first_reading(source, *arguments)
        if self.trains_on and (files := _not_plain(catalog)):
            raise InputError(
                f"The sweep {self.trains_on!r} began under an earlier release, which may have read {len(files):,} of "
                f"its files to other pixels: {some(files, 3)}. So it cannot train on, but it still reports and pulls.\n"
                f"Start a new sweep from it by `jemsweep run {self.trains_on} name=ANOTHER`."
            )
        return catalog


def preparation_for(reading: int | None, trains_on: str | None = None) -> Callable[..., Preparation]:
    """For data that was read by these rules. None stands for today's."""
    if reading == FIRST_READING:
        return partial(FirstPreparation, trains_on=trains_on)
    return UnmendedPreparation if reading else Preparation


def _first_reading(source: Source, *arguments: Any) -> Catalog:
    """A folder such as `patient12` was not yet taken for a patient."""
    catalog = read_catalog(source, *arguments)
    rows = catalog.table
    folders = rows["image"].str.extract(PATIENT_FOLDER, expand=False).fillna("").str.lower()
    if not Path(source.paths[0]).is_dir() or catalog.headers or source.patient_pattern:
        return catalog
    return replace(catalog, table=rows.assign(patient=rows["patient"].mask(rows["patient"] == folders, "")))


def _not_plain(catalog: Catalog) -> list[str]:
    """The files that may have got other pixels from the first reading."""
    if not isinstance(catalog.pictures, Files):
        return []
    files = []
    for name in catalog.table["image"]:
        with suppress(OSError, Unreadable):  # decoding will say what is wrong
            if not _is_plain(catalog.pictures.find(name)):
                files.append(name)
    return files


def _is_plain(path: Path) -> bool:
    """Whether it is a JPEG, a BMP, an ordinary PNG, or a grey DICOM file with at most a window and a rescaling."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    kind = format_of(head)
    if kind != "DICOM":
        return kind in ("JPEG", "BMP", None) or (kind == "PNG" and not png.has_deep_channels(head))
    header = dicom.open_file(path, stop_before_pixels=True)
    polarity = header.get("PhotometricInterpretation"), header.get("PresentationLUTShape")
    return (
        header.SamplesPerPixel == 1
        and polarity != ("MONOCHROME2", "INVERSE")
        and not any(tag in header for tag in DICOM_CHANGES)
    )
