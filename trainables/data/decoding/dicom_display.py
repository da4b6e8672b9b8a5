"""Shows a grey DICOM image as a viewer would (DICOM PS3.3, C.11): modality transform, VOI transform, polarity."""

from contextlib import suppress
from typing import Any

import numpy as np

from trainables.data.decoding.pixels import NoUsualRange, Range, RangeOf, brightness


def displayed(stored: np.ndarray, file: Any, within: Range | None, usual: RangeOf) -> np.ndarray:
    """As `brightness` gives it, with padding black."""
    padding, values = _padding(stored, file), _modality_values(stored, file)
    voi = _functional_group(file, "FrameVOILUTSequence")
    if within:
        picture = brightness(values, within)
    elif voi.get("WindowCenter") is not None and voi.get("WindowWidth"):
        picture = _windowed(values, voi)
    elif voi.get("VOILUTSequence"):
        picture = _through_voi_table(values, voi.VOILUTSequence[0], file)
    else:
        ends = _modality_values(np.array(_stored_range(stored[~padding], file, usual)), file)
        picture = brightness(values, (float(ends.min()), float(ends.max())))
    # In a sound X-ray both tags say the same thing, so together they invert once.
    if file.PhotometricInterpretation == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE":
        picture = 1 - picture
    picture[padding] = 0
    return picture


def _modality_of(file: Any) -> Any:
    """The data set that holds the rescaling or the modality table."""
    return _functional_group(file, "PixelValueTransformationSequence")


def _table_entries(table: Any, file: Any) -> np.ndarray:
    count = _sixteen_bits(table.LUTDescriptor[0], signed=False) or 2**16
    data = table.LUTData
    if not isinstance(data, bytes):
        words = np.ravel(data).astype(np.uint16)
    else:
        words = np.frombuffer(data, "<u2" if file.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    two_to_a_word = table.LUTDescriptor[2] == 8 and len(words) < count
    return (words.astype("<u2").view(np.uint8) if two_to_a_word else words)[:count]


def _table_bits(table: Any, entries: np.ndarray) -> int:
    """The declared depth, unless the entries belie it: some makers declare 16 bits and fill 12."""
    declared, peak = table.LUTDescriptor[2], int(entries.max())
    filled = max(peak.bit_length(), 8)
    merely_dim = filled == declared - 1 and peak < 2**filled - 1
    return declared if merely_dim else filled


def _first_mapped(table: Any, file: Any) -> int:
    """The value that a VOI table's first entry stands for. It is signed if rescaled values can be negative."""
    first = table.LUTDescriptor[1]
    intercept = _modality_of(file).get("RescaleIntercept") or 0
    return _sixteen_bits(first, signed=first < 0 or intercept < 0 or bool(file.get("PixelRepresentation")))


def _functional_group(file: Any, name: str) -> Any:
    """Enhanced DICOM keeps a frame's tags in a nested group. Other files keep them at the top."""
    for place in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        groups = file.get(place)
        if groups and groups[0].get(name):
            return groups[0].get(name)[0]
    return file


def _sixteen_bits(number: int, signed: bool) -> int:
    """Writers often give a 16-bit tag the wrong sign, so that -2000 reads as 63536."""
    number %= 2**16
    return number - 2**16 if signed and number >= 2**15 else number


def _padding(stored: np.ndarray, file: Any) -> np.ndarray:
    """Which pixels are no part of the image."""
    tags = [file.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if tags[0] is None:
        return np.zeros(stored.shape, dtype=bool)
    ends = [_sixteen_bits(end, signed=bool(file.get("PixelRepresentation"))) for end in tags if end is not None]
    return (min(ends) <= stored) & (stored <= max(ends))


def _modality_values(stored: np.ndarray, file: Any) -> np.ndarray:
    modality = _modality_of(file)
    if modality.get("ModalityLUTSequence"):
        table = modality.ModalityLUTSequence[0]
        first = _sixteen_bits(table.LUTDescriptor[1], signed=bool(file.get("PixelRepresentation")))
        return _looked_up(stored, _table_entries(table, file), first)
    slope, intercept = modality.get("RescaleSlope"), modality.get("RescaleIntercept")
    if slope is None or intercept is None:
        return stored
    values = stored.astype(np.float64)
    values *= float(slope)
    values += float(intercept)
    return values


def _windowed(values: np.ndarray, voi: Any) -> np.ndarray:
    """Through the first window (C.11.2.1.2)."""
    centre = float(np.ravel(voi.WindowCenter)[0])
    width = float(np.ravel(voi.WindowWidth)[0])
    function = voi.get("VOILUTFunction") or "LINEAR"
    if function == "SIGMOID":
        return brightness(np.tanh(2 * (values - centre) / width), (-1, 1))
    black = centre - width / 2
    span = width if function == "LINEAR_EXACT" else max(width - 1, 1e-6)
    return brightness(values, (black, black + span))


def _through_voi_table(values: np.ndarray, table: Any, file: Any) -> np.ndarray:
    entries = _table_entries(table, file)
    white = 2 ** _table_bits(table, entries) - 1
    return brightness(_looked_up(values, entries, _first_mapped(table, file)), (0, white))


def _looked_up(values: np.ndarray, entries: np.ndarray, first: int) -> np.ndarray:
    """Values beyond either end of a table take that end's entry."""
    places = np.rint(values).astype(np.int32) - first
    return entries.take(places, mode="clip")


def _stored_range(stored: np.ndarray, file: Any, usual: RangeOf) -> Range:
    """The stored values of black and white, for a file with no window."""
    if stored.size == 0:  # it is all padding
        return 0, 1
    if stored.dtype.kind == "f":
        return usual(stored)
    bits, darkest, brightest = file.BitsStored, int(stored.min()), int(stored.max())
    if bits >= 16 and darkest >= 0:
        return usual(stored)
    if bits >= 16:
        with suppress(NoUsualRange):  # only a whole set, or a model, has a range for negative values
            return usual(stored)
        if brightest - darkest < 4096:  # on the whole signed scale it would be an even grey
            return darkest, max(brightest, darkest + 1)
    black = -(2 ** (bits - 1)) if darkest < 0 else 0
    return black, black + 2**bits - 1
