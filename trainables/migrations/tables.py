"""The table of a sweep or a model from before format 4, which stored none.

Its data is read anew, and its fingerprints tell whether that gave the table that it had. Where an importer has since
gained a rule that can be undone afterwards, it is undone here. The importers themselves know only today's rules.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainables.data.decoding import dicom, png
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.signatures import HEAD_BYTES, format_of
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog
from trainables.data.importers.files import Files
from trainables.data.importing import ReadCatalog
from trainables.errors import InputError, some
from trainables.migrations.models import FIRST_READING
from trainables.settings.sources import Source

DICOM_CHANGES = (
    "VOILUTSequence",
    "ModalityLUTSequence",
    "PixelPaddingValue",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
)
PATIENT_FOLDER = r"(?i)(?:^|/)((?:patient|subject|participant|person|pat|sub|pt)[\s_-]*\d+)/"


def reader_for(reading: int | None) -> ReadCatalog:
    """What takes the place of `read_catalog` for data that was read by these rules."""
    return _first_reading if reading == FIRST_READING else read_catalog


def reader_for_training(reading: int | None, sweep: str) -> ReadCatalog:
    """It also refuses files whose pixels may have changed, since old and new trials must not be mixed."""

    def read(*arguments: Any) -> Catalog:
        catalog = reader_for(reading)(*arguments)
        if reading == FIRST_READING and (files := _not_plain(catalog)):
            raise InputError(
                f"The sweep {sweep!r} began under an earlier release, which may have read {len(files):,} of its files "
                f"to other pixels: {some(files, 3)}. So it cannot train on. `status`, `report` and `pull` still work.\n"
                f"Start a new sweep from it by `jemsweep run {sweep} name=ANOTHER`."
            )
        return catalog

    return read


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
