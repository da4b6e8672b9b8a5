"""JPEG 2000 files. Pillow shifts deep values to fill 16 bits if they are grey, and 8 bits if not."""

import struct

from trainables.data.decoding import pillow
from trainables.data.decoding.pixels import Unreadable, check_size
from trainables.data.decoding.stored import Stored, declared_range

CODESTREAM = b"\xff\x4f\xff\x51"  # the markers SOC and SIZ


def read(content: bytes) -> Stored:
    import imagecodecs

    start = content.find(CODESTREAM)
    if start < 0:
        raise Unreadable("it is cut off, or a JPEG 2000 file with no image")
    right, bottom, left, top, depth = struct.unpack_from(">8x4I18xB", content, start)  # the first channel's depth
    bits, signed = depth % 128 + 1, depth >= 128
    if bits <= 8:
        return pillow.read(content)
    check_size(bottom - top, right - left)
    return Stored(imagecodecs.jpeg2k_decode(content), declared_range(bits, signed))
