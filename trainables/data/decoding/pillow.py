"""Reads files through Pillow, which keeps the values of 8-bit pictures and of 16-bit grey PNG."""

from io import BytesIO

import numpy as np
from PIL import ExifTags, Image

from trainables.data.decoding.pixels import check_size
from trainables.data.decoding.stored import Stored, check_single, upright

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "AVIF", "GIF", "JPEG2000", "PPM")
# A JPEG's other frames are previews or depth maps, and the TIFF reader counts pages itself.
ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF", "GIF")


def read(content: bytes) -> Stored:
    with Image.open(BytesIO(content), formats=FORMATS) as image:
        check_size(image.height, image.width)
        if image.format in ANIMATED_FORMATS:
            check_single(getattr(image, "n_frames", 1), "frames")
        image.load()
        is_grey = image.mode[0] in "IF" or image.mode == "L"
        values = np.asarray(image if is_grey else image.convert("RGB"))
        return Stored(upright(values, orientation_of(image)))


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata raises many kinds, and does not spoil the picture
        return None
