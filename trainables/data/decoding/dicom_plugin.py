"""A plugin that lets pydicom decode HTJ2K and 12-bit lossy JPEG, which GDCM cannot. pydicom fixes the public names."""

from functools import cache
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K, uid.JPEGExtended12Bit)
DECODER_DEPENDENCIES = dict.fromkeys(SYNTAXES, ("imagecodecs",))
END_OF_IMAGE = b"\xff\xd9"


@cache
def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: Any) -> bytes:
    if END_OF_IMAGE not in frame:  # libjpeg would fill the rest with grey
        raise ValueError("The frame is cut off.")
    is_jpeg = runner.transfer_syntax == uid.JPEGExtended12Bit
    values = imagecodecs.jpeg8_decode(frame) if is_jpeg else imagecodecs.jpeg2k_decode(frame)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    if values.ndim == 3:
        runner.set_option("planar_configuration", 0)
        if is_jpeg or runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the decoder made these RGB
            runner.set_option("photometric_interpretation", "RGB")
    return values.tobytes()
