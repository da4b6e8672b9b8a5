"""A counterfactual as three pictures with captions: the original, the changed image and their difference."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from orchestrator.report.drawing import STYLE, shortened
from orchestrator.report.pictures import in_red_and_blue
from orchestrator.report.words import class_in_words
from trainables.errors import InputError
from trainables.evaluation.counterfactuals import Counterfactual
from trainables.private_files import private_file

FORMATS = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
KEY = "In a difference, red is brighter and blue is darker. A change is a root mean square, in grey levels of 255."
SIDE, CAPTION, GAP = 2.2, 0.5, 0.1  # in inches


def panels(found: Counterfactual, name: str) -> list[tuple[str, np.ndarray]]:
    """Each is bytes, of shape (channels, height, width). `name` is the class's."""
    (name,) = shortened([class_in_words(name)], 22)
    outcome = "not reached" if not found.reached else "changed" if found.size else "no change needed"
    # Colours may change with no change in brightness, so each pixel shows the channel that changed most.
    difference = found.difference
    difference = np.take_along_axis(difference, np.abs(difference).argmax(axis=0)[None], axis=0)[0]
    return [
        (f"original\n{name}: {found.before:.2f}", found.original),
        (f"{outcome}\n{name}: {found.after:.2f}", found.changed),
        (f"difference\nchange {found.size:.1f}, at most {np.abs(difference).max()}", in_red_and_blue(difference)),
    ]


def check_format(file: Path) -> None:
    if file.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot write a picture to {file}. Give a name that ends in one of {', '.join(FORMATS)}.")


def write_picture(file: Path, rows: Sequence[tuple[str, Counterfactual]], classes: Sequence[str]) -> None:
    """A row for each image, with its name beside it."""
    width, height = 0.3 + 3 * (SIDE + GAP), len(rows) * (SIDE + CAPTION) + 0.4
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure = Figure((width, height))
        names = shortened([Path(image).name for image, _ in rows], 32)
        for row, (name, (_, found)) in enumerate(zip(names, rows, strict=True), 1):
            for column, (caption, pixels) in enumerate(panels(found, classes[found.label])):
                left, bottom = 0.3 + column * (SIDE + GAP), height - row * (SIDE + CAPTION)
                axes = figure.add_axes((left / width, bottom / height, SIDE / width, SIDE / height), frameon=False)
                axes.imshow(np.moveaxis(pixels, 0, 2) * np.ones(3, np.uint8))
                axes.set(xticks=[], yticks=[], ylabel="" if column else name)
                axes.set_title(caption, fontsize=9, color="black" if found.reached or column != 1 else "firebrick")
        figure.text(0.5, 0.15 / height, KEY, ha="center", fontsize=8)
        figure.savefig(private_file(file), dpi=120)
