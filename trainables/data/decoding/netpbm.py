"""PGM and PPM files. Their header gives the value of white, and Pillow rescales any but 255."""

import re

import numpy as np

from trainables.data.decoding import pillow
from trainables.data.decoding.pixels import Unreadable, check_size
from trainables.data.decoding.stored import Stored

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|" + _COMMENT + rb")++(\d+)"
HEADER = re.compile(rb"P([2356])" + _NUMBER * 3 + rb"\s")  # the kind, width, height and white
TEXT_KINDS = (2, 3)
COLOUR_KINDS = (3, 6)


def read(content: bytes) -> Stored:
    header = HEADER.match(content)
    if not header or int(header[4]) == 255:
        return pillow.read(content)
    kind, width, height, white = map(int, header.groups())
    check_size(height, width)
    if not 0 < white <= 65535:
        raise Unreadable(f"it is damaged (its header gives {white} as the value of white)")

    shape = (height, width, 3 if kind in COLOUR_KINDS else 1)
    count = height * width * shape[2]
    body = content[header.end() :]
    if kind in TEXT_KINDS:
        values = np.fromstring(re.sub(_COMMENT, b"", body), np.uint16, sep=" ")[:count]
    else:
        values = np.frombuffer(body, ">u2" if white > 255 else "u1", count).astype(np.uint16)
    return Stored(values.reshape(shape), None if white == 65535 else (0, white))
