"""`explain`: the counterfactuals of a user's images."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from orchestrator.export.pulled import PulledModel
from trainables.data.decoding.pixels import Unreadable
from trainables.errors import InputError
from trainables.evaluation.counterfactuals import Counterfactual
from trainables.inference.image_list import ImageList, Images, ListedImage

MOST_IMAGES = 64  # in one picture


def explain_images(
    pulled: PulledModel,
    images: Images | Iterable[Images],
    name: str,
    probability: float,
    absent: bool,
    out: Path | None,
) -> list[tuple[str, Counterfactual]]:
    """Each image's name and counterfactual. `out` is where their picture is to go."""
    if not 0.5 <= probability < 1:
        raise InputError(f"--probability is at least 0.5 and under 1, such as 0.9, not {probability}.")
    label = pulled.model.number_of(name)
    entries = list(islice(ImageList(pulled.manifest).of_all(images), MOST_IMAGES + 1))
    if not 0 < len(entries) <= MOST_IMAGES:
        raise InputError(f"Name from 1 to {MOST_IMAGES} images to explain. These are {'more' if entries else 'none'}.")
    if out and out.resolve() in [Path(entry.name).resolve() for entry in entries]:
        raise InputError(f"{out} is one of the inputs. Write the picture to another file.")
    pixels = np.stack([_read(entry) for entry in entries])
    found = pulled.model.counterfactuals(pixels, np.full(len(pixels), label), probability, absent)
    return [(entry.name, one) for entry, one in zip(entries, found, strict=True)]


def _read(entry: ListedImage) -> np.ndarray:
    try:
        return entry.read()
    except Unreadable as error:
        raise InputError(f"Cannot read {entry.name}: {error}.") from None
