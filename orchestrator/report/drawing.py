"""Matplotlib as the report uses it: small panels, which the page lays out for a wide screen or a narrow one."""

import warnings
from io import BytesIO
from typing import Any, Literal

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Bbox

from orchestrator.report.blocks import Plot

WIDTH, HEIGHT = 3.6, 2.8  # of a panel, in inches
ROW_HEIGHT = 0.24  # of a forest plot, in inches
# For scripts that Matplotlib's own font lacks. A PDF takes them from those of these that are installed.
MORE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Droid Sans Fallback")
# Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # a class may be named $x$
    "svg.fonttype": "none",  # so the browser's fonts set any script
    "svg.hashsalt": "jemsweep",
    "pdf.fonttype": 42,  # TrueType: journals refuse Matplotlib's default, Type 3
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


def drawn(plot: Plot, kind: Literal["svg", "pdf"]) -> bytes:
    """The plot as a file, which holds no date: the same plot gives the same bytes."""
    style, undated = STYLE, {"Date": None, "Creator": None, "Format": None, "Type": None}
    if kind == "pdf":
        style, undated = STYLE | {"font.family": ["sans-serif", *_more_fonts()]}, {"CreationDate": None}
    with mpl.rc_context(style), warnings.catch_warnings(action="ignore"):  # of glyphs that only the browser has
        figure, file = _figure(plot), BytesIO()
        figure.savefig(file, format=kind, metadata=undated, bbox_inches=_extent(figure))
    return file.getvalue()


def _figure(plot: Plot) -> Figure:
    """The margins are fixed, since a layout engine would draw everything twice."""
    height = 0.8 + ROW_HEIGHT * plot.rows if plot.rows else HEIGHT
    left, bottom = 0.36 if plot.rows else 0.19, 0.48 / height
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((left, bottom, 0.94 - left, 1 - bottom - 0.1 / height), xlabel=plot.x, ylabel=plot.y)
    axes.locator_params(axis="x", nbins=5)  # more would run into each other
    plot.draw(axes)
    if axes.get_legend_handles_labels()[0] and not axes.get_legend():
        axes.legend()
    return figure


def _extent(figure: Figure) -> Bbox:
    """The panel, grown wherever a tick or a label would be cut off."""
    contents = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    return Bbox.union([figure.bbox_inches, contents.padded(0.04)])


def _more_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in MORE_FONTS if name in installed]


def line_of(name: str, baseline: bool) -> dict[str, Any]:
    """The arguments for one curve. Models take the colours in turn."""
    return {"label": label(name)} | ({"color": GREY, "linestyle": "--"} if baseline else {})


def label(text: str, most: int = 28) -> str:
    """Users' text for a plot. A legend would skip it if it began with `_`, and XML has no control characters."""
    printable = "".join(character for character in text if character.isprintable())
    shortened = printable if len(printable) <= most else f"{printable[: most - 1]}…"
    return f" {shortened}" if shortened.startswith("_") else shortened
