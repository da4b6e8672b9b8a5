"""PNG files. Pillow keeps only the top byte of 16-bit colour or alpha, and refuses large metadata."""

import struct
from io import BytesIO

import numpy as np
from PIL import Image

from trainables.data.decoding import pillow
from trainables.data.decoding.isolation import isolated
from trainables.data.decoding.stored import Stored, upright

SIGNATURE_BYTES = 8
# The chunks that hold the picture, its frames and its orientation.
NEEDED_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT", b"eXIf")


def read(content: bytes) -> Stored:
    try:
        return _read(content)
    except (OSError, SyntaxError, ValueError):
        return _read(_without_metadata(content))


def is_deep(head: bytes) -> bool:
    """Whether it has 16 bits."""
    return head[24:25] == b"\x10"


def has_deep_channels(head: bytes) -> bool:
    """Whether it has several channels of 16 bits."""
    colour_type = head[25:26]
    return is_deep(head) and colour_type != b"\0"


def _read(content: bytes) -> Stored:
    top_bytes = pillow.read(content)  # Pillow checks the size, the frames and the data
    if not has_deep_channels(content):
        return top_bytes
    with Image.open(BytesIO(content)) as image:
        orientation = pillow.orientation_of(image)
    return Stored(upright(isolated(_decode, _without_metadata(content)), orientation))


def _decode(content: bytes) -> np.ndarray:
    import imagecodecs

    return imagecodecs.png_decode(content)


def _without_metadata(content: bytes) -> bytes:
    kept = bytearray(content[:SIGNATURE_BYTES])
    start = SIGNATURE_BYTES
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        end = start + length + 12  # the length, the kind and the checksum take four bytes each
        if kind in NEEDED_CHUNKS:
            kept += content[start:end]
        start = end
    return bytes(kept)
