"""Stored images as small PNG files."""

from collections.abc import Iterable
from io import BytesIO

import matplotlib as mpl
import numpy as np
from PIL import Image

from orchestrator.records.predictions import Gallery

MOST_PIXELS = 160  # across one image


def pictures(gallery: Gallery, captions: Iterable[str]) -> list[tuple[str, bytes]]:
    """With Grad-CAM's heat laid over them, where the gallery has it."""
    made = []
    for number, caption in enumerate(captions):
        pixels = np.moveaxis(gallery.pixels[number], 0, 2) * np.ones(3)
        if gallery.heat is not None:
            heat = gallery.heat[number]
            pixels += 0.55 * heat[..., None] ** 2 * (255 * mpl.colormaps["autumn"](heat)[..., :3] - pixels)
        made.append((caption, png_of(np.moveaxis(pixels.round().astype(np.uint8), 2, 0))))
    return made


def in_red_and_blue(difference: np.ndarray) -> np.ndarray:
    """Bytes of shape (3, height, width): red above zero and blue below, deepest where the difference is largest."""
    shades = 0.5 + difference / (2 * max(1, np.abs(difference).max()))
    return np.moveaxis(mpl.colormaps["RdBu_r"](shades, bytes=True)[..., :3], 2, 0)


def png_of(pixels: np.ndarray) -> bytes:
    """From bytes of shape (channels, height, width)."""
    image, file = Image.fromarray(np.moveaxis(pixels, 0, 2) * np.ones(3, np.uint8)), BytesIO()
    image.thumbnail((MOST_PIXELS, MOST_PIXELS))
    image.save(file, "PNG")
    return file.getvalue()
