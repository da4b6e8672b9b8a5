"""Which kinds of file version 1 of the cache read differently. Sweeps that began with it need to know."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainables.data.decoding import dicom, dicom_display, jpeg2000, netpbm, pillow, png, tiff
from trainables.data.decoding.pixels import Range, usual_range
from trainables.data.decoding.signatures import HEAD_BYTES, format_of

LONG_HEAD_BYTES = 2**16  # enough for the comments and boxes that may come before a header


def header_shows_change(path: Path, within: Range | None) -> bool:
    """Raises, as version 1 did, if Pillow or pydicom cannot open the file as it is."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        kind = format_of(head)
        if kind in ("PPM", "JPEG2000"):
            head += file.read(LONG_HEAD_BYTES)
    if kind == "DICOM":
        return _dicom_changed(path, within)
    if kind == "AVIF" or path.suffix.lower() in dicom.SUFFIXES:
        raise ValueError("Version 1 refused this file.")
    with Image.open(path, formats=pillow.FORMATS) as image:
        if pillow.frames_of(image) > 1:
            return True
    if kind == "TIFF":
        return _tiff_changed(path, within)
    if kind == "PPM":
        return _netpbm_changed(head)
    if kind == "JPEG2000":
        header = jpeg2000.header_of(head)
        return header.bits > 8 and (header.bits, header.channels, header.signed) != (16, 1, False)
    return kind == "PNG" and png.has_deep_channels(head)


def _netpbm_changed(head: bytes) -> bool:
    header = netpbm.HEADER.match(head)
    if not header:
        return False
    kind, white = int(header[1]), int(header[4])
    return white != 255 and (white != 65535 or kind in netpbm.COLOUR_KINDS)


def _tiff_changed(path: Path, within: Range | None) -> bool:
    from tifffile import TiffFile

    with TiffFile(path) as file:
        page = tiff.main_pages(file)[0]
        if tiff.count_pictures(file) > 1 or page.index != 0:
            return True
        if page.photometric > tiff.PALETTE or tiff.is_ordinary(page):
            return False
        if page.samplesperpixel > 1:
            return True
        if page.photometric == tiff.WHITE_IS_ZERO:
            return page.bitspersample != 8 or within is not None
        # Pillow swapped the bytes of compressed big-endian values twice, unless they were unsigned 16-bit ones.
        swapped = file.byteorder == ">" and page.compression != 1 and page.dtype != np.uint16
        return swapped or page.bitspersample not in (16, 32)


def _dicom_changed(path: Path, within: Range | None) -> bool:
    from pydicom import dcmread, uid

    file = dcmread(path, stop_before_pixels=True)
    syntax = file.file_meta.TransferSyntaxUID
    if int(file.get("NumberOfFrames") or 1) > 1:  # refused then as now
        return False
    had_no_decoder = syntax in (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
    if had_no_decoder or (file.BitsStored > 8 and syntax == uid.JPEGExtended12Bit):
        return True
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return within is not None
    if file.SamplesPerPixel > 1:
        return within is not None or file.BitsStored == 16
    if dicom_display.is_inverted(file) and file.PhotometricInterpretation != "MONOCHROME1":
        return True
    if dicom_display.modality_of(file) is not file or (dicom_display.voi_of(file) is not file and not within):
        return True
    if file.get("ModalityLUTSequence") and (file.ModalityLUTSequence[0].LUTDescriptor[2] != 16 or file.BitsStored <= 8):
        return True
    if within or dicom_display.has_window(file):
        return _padding_was_visible(file, within)
    if file.get("VOILUTSequence"):
        return _voi_table_changed(file) or _padding_was_visible(file, within)
    return _padding_counted(file)


def _voi_table_changed(file: Any) -> bool:
    table = file.VOILUTSequence[0]
    count, first, bits = table.LUTDescriptor
    entries = dicom_display.table_entries(table, file)
    wrapped_around = bits == 8 or (count or 2**16) != len(entries)
    other_bits = dicom_display.table_bits(table, entries) != bits
    return wrapped_around or other_bits or dicom_display.first_mapped(table, file) != first


def _padding_was_visible(file: Any, within: Range | None) -> bool:
    ends = dicom_display.padding_range(file)
    return ends is not None and bool(dicom_display.with_padding(np.array([ends]), file, within, usual_range).any())


def _padding_counted(file: Any) -> bool:
    """For a file with no window. Padding of zero in an unsigned image was black already, and moved no range."""
    ends = dicom_display.padding_range(file)
    if ends == (0, 0) and not file.PixelRepresentation:
        return _padding_was_visible(file, None)
    return ends is not None
