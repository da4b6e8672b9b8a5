"""Matplotlib as the report uses it: small panels, which the page lays out for a wide screen or a narrow one."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # a class may be named $x$
    "svg.fonttype": "none",  # so the browser's fonts set any script
    "svg.hashsalt": "jemsweep",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.fontsize": 8,
    "legend.edgecolor": "#d9dce1",
    "lines.linewidth": 1.4,
}


@dataclass(frozen=True)
class Picture:
    """A plot or an image, with its caption."""

    caption: str
    source: str  # a data: address


def embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


@contextmanager
def panel(into: list[Picture], title: str, x: str, y: str) -> Iterator[Axes]:
    """Whatever is drawn with a label gets into the legend. The title is the page's, where it can wrap."""
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that only the browser has
        figure = Figure((3.6, 2.8))
        axes = figure.add_axes((0.22, 0.17, 0.74, 0.8), xlabel=x, ylabel=y)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
        file = BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    into.append(Picture(title, embedded(file.getvalue(), "image/svg+xml")))


def label(text: str, most: int = 28) -> str:
    """Users' text for a plot. A legend would skip it if it began with `_`, and XML has no control characters."""
    printable = "".join(character for character in text if character.isprintable())
    shortened = printable if len(printable) <= most else f"{printable[: most - 1]}…"
    return f" {shortened}" if shortened.startswith("_") else shortened
