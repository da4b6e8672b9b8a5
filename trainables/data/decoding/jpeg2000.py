"""JPEG 2000 files. Pillow shifts deep values to fill 16 bits if they are grey, and 8 bits if not."""

import struct
from dataclasses import dataclass

from trainables.data.decoding import pillow
from trainables.data.decoding.pixels import Unreadable, check_size
from trainables.data.decoding.stored import Stored, declared_range

CODESTREAM = b"\xff\x4f\xff\x51"  # the markers SOC and SIZ


@dataclass(frozen=True)
class SizMarker:
    """What the SIZ marker says of the picture and its first channel."""

    height: int
    width: int
    channels: int
    bits: int
    signed: bool


def header_of(content: bytes) -> SizMarker:
    start = content.find(CODESTREAM)
    if start < 0:
        raise Unreadable("it is cut off, or a JPEG 2000 file with no image")
    right, bottom, left, top, channels, depth = struct.unpack_from(">8x4I16xHB", content, start)
    return SizMarker(bottom - top, right - left, channels, bits=depth % 128 + 1, signed=depth >= 128)


def read(content: bytes) -> Stored:
    import imagecodecs

    header = header_of(content)
    if header.bits <= 8:
        return pillow.read(content)
    check_size(header.height, header.width)
    return Stored(imagecodecs.jpeg2k_decode(content), declared_range(header.bits, header.signed))
