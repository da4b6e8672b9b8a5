"""Tells a file's format by its first bytes, since endings are often missing or wrong."""

import re

HEAD_BYTES = 512

# A DICOM file with no preamble begins with its first tag, which is a low element of group 2 or 8.
# Then comes either a value's type in two letters, or a short length.
_BARE_DICOM = rb"[\x02\x08]\0[\0-\x70]\0(?:[A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x70][A-Z]{2}"

# The names are Pillow's. DICOM comes first, since its preamble may hold a TIFF header.
_PATTERNS = {
    "DICOM": rb".{128}DICM|DICM\x02\0|" + _BARE_DICOM,
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]|II\0\*|MM\*\0",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftypavi[fs]",
    "GIF": rb"GIF8[79]a",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "PPM": rb"P[1-6f]\s+(?:#|\d+\s+[\d#])",
}
_SIGNATURES = {name: re.compile(pattern, re.DOTALL) for name, pattern in _PATTERNS.items()}


def format_of(head: bytes) -> str | None:
    """The format of a file that begins with these bytes, or None if it is no image."""
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)
