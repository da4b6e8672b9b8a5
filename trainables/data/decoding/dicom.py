"""DICOM files: opening them, their patient's facts, and their stored values."""

import logging
import re
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.decoding.dicom_display import displayed
from trainables.data.decoding.isolation import isolated
from trainables.data.decoding.pixels import Range, RangeOf, Unreadable, brightness, check_size, usual_range
from trainables.data.decoding.signatures import HEAD_BYTES, format_of
from trainables.data.decoding.stored import Stored, check_single

log = logging.getLogger(__name__)

SUFFIXES = (".dcm", ".dicom")
TAGS = {"patient": "PatientID", "age": "PatientAge", "sex": "PatientSex", "view": "ViewPosition"}
PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
CONTRADICTIONS = (("MONOCHROME2", "INVERSE"), ("MONOCHROME1", "IDENTITY"))

_warned_of: set[tuple[str, str]] = set()


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return format_of(file.read(HEAD_BYTES)) == "DICOM"


def open_file(source: Path | BytesIO, **options: Any) -> Any:
    """A pydicom data set, with the defaults that old archives leave out."""
    from pydicom import dcmread, uid

    file = dcmread(source, force=True, **options)
    if not file.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = file.original_encoding
        explicit_syntax = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit_syntax
    if file.setdefault("SamplesPerPixel", 1).value == 1:
        file.setdefault("PhotometricInterpretation", "MONOCHROME2")
    return file


def tag_named(name: str) -> str | None:
    """The eight hexadecimal digits of a tag such as `InstitutionName`, `institution name` or `(0008,0080)`."""
    from pydicom.datadict import keyword_dict

    bare = re.sub(r"[\s_(),']", "", name).lower()
    if re.fullmatch("[0-9a-f]{8}", bare):
        return bare
    return next((f"{tag:08x}" for keyword, tag in keyword_dict.items() if keyword and keyword.lower() == bare), None)


def facts_of(path: Path, tags: Sequence[str] = ()) -> dict[str, str]:
    """The patient, traits and further `tags` that the file names. A damaged file is reported when it is decoded."""
    numbers = {tag: int(tag, 16) for tag in tags}
    try:
        with warnings.catch_warnings(action="ignore"):
            header = open_file(path, stop_before_pixels=True, specific_tags=[*TAGS.values(), *numbers.values()])
            facts = {fact: str(header.get(tag) or "").strip() for fact, tag in TAGS.items()}
            return facts | {tag: _text_of(header[number]) for tag, number in numbers.items() if number in header}
    except Exception:
        return {}


def _text_of(element: Any) -> str:
    values = element.value if element.VM > 1 else [element.value] * element.VM
    return " ".join(one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in values).strip(" \0")


def read_picture(content: bytes, name: str, within: Range | None, usual: RangeOf) -> np.ndarray:
    """As `brightness` gives it. `name` stands for the file in a warning."""
    from pydicom.pixels import apply_color_lut

    file = open_file(BytesIO(content))
    stored = _stored_values(file, content)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)
        return brightness(colours, within or usual_range(colours))
    if stored.ndim == 3:
        declared = None if file.BitsStored == 16 else (0, 2**file.BitsStored - 1)
        return Stored(stored, declared).shown(within, usual)
    _warn_of_contradiction(file, name)
    return displayed(stored, file, within, usual)


def _stored_values(file: Any, content: bytes) -> np.ndarray:
    if "Rows" not in file or not any(tag in file for tag in PIXEL_TAGS):
        raise Unreadable("it is cut off, or a DICOM file with no image")
    check_size(file.Rows, file.Columns)
    check_single(int(file.get("NumberOfFrames") or 1), "frames")
    if file.file_meta.TransferSyntaxUID.is_compressed:
        stored = isolated(_decompressed, content)
    elif "PixelData" in file and file["PixelData"].is_undefined_length:
        raise Unreadable("its pixels are compressed, but its header does not say how")
    else:
        stored = file.pixel_array
    # The data may hold more frames than the header declares.
    check_single(stored.size // (file.Rows * file.Columns * file.SamplesPerPixel), "frames")
    return stored


def _decompressed(content: bytes) -> np.ndarray:
    from trainables.data.decoding import dicom_plugin

    dicom_plugin.register()
    file = open_file(BytesIO(content))
    compression = file.file_meta.TransferSyntaxUID.name
    try:
        return file.pixel_array
    except NotImplementedError:
        raise Unreadable(f"there is no decoder for its compression, {compression}; store it uncompressed") from None
    except RuntimeError:
        raise Unreadable(f"it is cut off or damaged (its pixels are not valid {compression})") from None


def _warn_of_contradiction(file: Any, name: str) -> None:
    """Only of the first file of each kind, since one scanner writes thousands."""
    tags = (file.PhotometricInterpretation, file.get("PresentationLUTShape"))
    if tags in CONTRADICTIONS and tags not in _warned_of:
        _warned_of.add(tags)
        log.warning(
            "%s is %s with PresentationLUTShape %s, and viewers disagree on such files. "
            "It and others like it are inverted, so that low values are white. Check that this is right.",
            name,
            *tags,
        )
