"""Samples as pictures."""

import math
import zlib
from io import BytesIO

import torch
from PIL import Image
from torch import Tensor


def grid_png(samples: Tensor, columns: int | None = None) -> bytes:
    """Rows of images in [-1, 1], enlarged so that small ones can be seen. Left to itself, about a square."""
    columns = columns or math.ceil(math.sqrt(len(samples)))
    # A white line right of and below each image, and white images to fill the last row.
    framed = torch.nn.functional.pad(_bytes(samples), (0, 1, 0, 1, 0, 0, 0, -len(samples) % columns), value=255)
    _, channels, height, width = framed.shape
    grid = framed.reshape(-1, columns, channels, height, width).permute(0, 3, 1, 4, 2)
    image = Image.fromarray(grid.reshape(-1, columns * width, channels).squeeze(2).numpy())
    scale = max(1, 512 // image.width)
    file = BytesIO()
    enlarged = image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
    enlarged.save(file, "PNG", compress_type=zlib.Z_RLE)  # enlarged pixels are runs, so this is as small and quicker
    return file.getvalue()


def single_png(sample: Tensor) -> bytes:
    """One image, at its own size."""
    file = BytesIO()
    Image.fromarray(_bytes(sample).permute(1, 2, 0).squeeze(2).numpy()).save(file, "PNG")
    return file.getvalue()


def _bytes(samples: Tensor) -> Tensor:
    return (samples.nan_to_num().clamp(-1, 1) + 1).mul(127.5).round().byte().cpu()
