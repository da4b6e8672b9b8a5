"""DICOM files, shown as a viewer would show them."""

import warnings
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.decoding.pixels import Range, Unreadable, brightness, check_size, usual_range

SUFFIXES = (".dcm", ".dicom")
TAGS = {"patient": "PatientID", "age": "PatientAge", "sex": "PatientSex", "view": "ViewPosition"}


def is_dicom(path: Path | BytesIO) -> bool:
    if isinstance(path, BytesIO):
        return path.getbuffer()[128:132] == b"DICM"
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def facts_of(path: Path) -> dict[str, str]:
    """The patient and traits that the file names. A damaged file is reported when it is decoded."""
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(TAGS.values()))
            return {fact: str(header.get(tag) or "").strip() for fact, tag in TAGS.items()}
    except Exception:
        return {}


def read_picture(path: Path | BytesIO, within: Range | None, usual: Callable[[np.ndarray], Range]) -> np.ndarray:
    """Rescaled, windowed (by `within`, if given), and with MONOCHROME1 inverted."""
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            return _displayed(pydicom.dcmread(path), within, usual)
    except (Unreadable, FileNotFoundError):
        raise
    except Exception as error:  # pydicom and its decoders raise many kinds
        raise Unreadable(f"it is cut off, or no DICOM image ({' '.join(str(error).split())[:160]})") from None


def _displayed(file: Any, within: Range | None, usual: Callable[[np.ndarray], Range]) -> np.ndarray:
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

    if "PixelData" not in file:
        raise Unreadable("it is cut off, or a DICOM file with no image")
    check_size(file.Rows, file.Columns)
    if (frames := int(file.get("NumberOfFrames") or 1)) > 1:
        raise Unreadable(f"it holds {frames} frames; store each as an image of its own")
    try:
        stored = file.pixel_array
    except RuntimeError:
        compression = file.file_meta.TransferSyntaxUID.name
        raise Unreadable(f"it is cut off, or `pip install pylibjpeg[all]` is needed to decode {compression}") from None
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)
        return brightness(colours, usual_range(colours))
    if stored.ndim == 3:
        return brightness(stored, (0, 2**file.BitsStored - 1))

    values = apply_modality_lut(stored, file)
    if within:
        picture = brightness(values, within)
    elif file.get("WindowCenter") is not None and file.get("WindowWidth"):
        picture = _windowed(values, file)
    elif file.get("VOILUTSequence"):
        bits = file.VOILUTSequence[0].LUTDescriptor[2]
        picture = brightness(apply_voi(np.rint(values).astype(np.int64), file), (0, 2**bits - 1))
    else:
        ends = apply_modality_lut(np.array(_stored_range(stored, file, usual)), file)
        picture = brightness(values, (float(ends.min()), float(ends.max())))
    return 1 - picture if file.PhotometricInterpretation == "MONOCHROME1" else picture


def _windowed(values: np.ndarray, file: Any) -> np.ndarray:
    """The file's first window (DICOM PS3.3, C.11.2.1.2)."""
    centre, width = (float(np.ravel(file.get(key))[0]) for key in ("WindowCenter", "WindowWidth"))
    function = file.get("VOILUTFunction") or "LINEAR"
    if function == "SIGMOID":
        return brightness(np.tanh(2 * (values - centre) / width), (-1, 1))
    black = centre - width / 2
    return brightness(values, (black, black + (width if function == "LINEAR_EXACT" else max(width - 1, 1e-6))))


def _stored_range(stored: np.ndarray, file: Any, usual: Callable[[np.ndarray], Range]) -> Range:
    darkest, brightest = int(stored.min()), int(stored.max())
    if file.BitsStored >= 16 and darkest >= 0:
        return usual(stored)
    if file.BitsStored >= 16 and brightest - darkest < 4096:  # on the whole signed scale it would be an even grey
        return darkest, max(brightest, darkest + 1)
    black = -(2 ** (file.BitsStored - 1)) if darkest < 0 else 0
    return black, black + 2**file.BitsStored - 1
