"""The input that a transformers model was trained on, measured by giving plain images to its own processor."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from trainables.errors import InputError

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
ORANGE = (255, 102, 51)


class Input(NamedTuple):
    """What a processor makes of pixels in [0, 1]. The channels are red, green and blue, or one."""

    size: int
    mean: list[float]
    std: list[float]
    takes_bgr: bool


def measured_input(folder: Path, config: Any) -> Input:
    from transformers import AutoImageProcessor

    if not any((folder / name).is_file() for name in PROCESSOR_FILES):
        raise InputError(
            f"it has no {' or '.join(PROCESSOR_FILES)}, so the size and normalisation of its images are unknown. "
            "Save the model's image processor there with `save_pretrained`."
        )
    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:  # whose text lists hundreds of types
        raise InputError(
            "transformers does not know its `image_processor_type`, and jemsweep runs no code that comes with a model."
        ) from error
    is_grey = config.num_channels == 1 and np.size(getattr(processor, "image_mean", 0)) == 1
    side = int(np.ravel(getattr(config, "image_size", None) or 224)[0])  # which stays if the processor does not resize
    images = [Image.new("RGB", (side, side), colour) for colour in ("black", "white", ORANGE)]
    images = [image.convert("L") for image in images] if is_grey else images
    pixels = processor(images, return_tensors="pt")["pixel_values"].double().numpy()
    _, _, height, width = pixels.shape
    black, white, orange = pixels[:, :, height // 2, width // 2]

    with np.errstate(all="ignore"):
        std = 1 / (white - black)
        mean = -black * std
    given = np.asarray(images[-1])[0, 0] / 255
    for order in (1, -1):
        if np.allclose((orange * std + mean)[::order], given, atol=1e-2):
            return Input(height, _rounded(mean[::order]), _rounded(std[::order]), takes_bgr=order < 0)
    raise InputError("its image processor does more to the pixels than to shift and scale each channel.")


def _rounded(values: np.ndarray) -> list[float]:
    """Without the error of the processor's arithmetic, which would differ between machines."""
    return [float(f"{value:.5g}") + 0.0 for value in values]
