"""Matplotlib as the report uses it: small panels, which the page lays out for a wide screen or a narrow one."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from os.path import commonprefix
from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Bbox

WIDTH, HEIGHT = 3.6, 2.8  # of a panel, in inches
ROW_HEIGHT = 0.24  # of a forest plot, in inches
# For scripts that Matplotlib's own font lacks. A PDF takes them from those of these that are installed.
MORE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Droid Sans Fallback")
# Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#8a8f98"
MARKER_LINE: Any = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}  # at a restart, a change, or chance
STYLE: Any = {
    "text.parse_math": False,  # a class may be named $x$
    "svg.fonttype": "none",  # so the browser's fonts set any script
    "svg.hashsalt": "jemsweep",
    "pdf.fonttype": 42,  # TrueType: journals refuse Matplotlib's default, Type 3
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titley": 1,  # fixed, or Matplotlib measures the ticks once more to place a title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.fontsize": 8,
    "legend.edgecolor": "#d9dce1",
    "lines.linewidth": 1.4,
}


@dataclass(frozen=True)
class Plot:
    """One panel. It is drawn only when a page or a file needs it, and what is drawn with a label gets a legend.

    Its files hold no date, so the same plot gives the same bytes.
    """

    caption: str  # which names its file, too
    x: str
    y: str
    draw: Callable[[Axes], None]
    detail: str = ""  # the rest of the caption, such as a metric's value
    rows: int = 0  # of a forest plot, which grows with them

    @cached_property
    def svg(self) -> bytes:
        """The copies of a page with and without images share it, since plots take most of a report's time."""
        return self._saved("svg", STYLE, {"Date": None, "Creator": None, "Format": None, "Type": None})

    def pdf(self) -> bytes:
        installed = {font.name for font in fontManager.ttflist}
        fonts = ["sans-serif", *(name for name in MORE_FONTS if name in installed)]
        return self._saved("pdf", STYLE | {"font.family": fonts}, {"CreationDate": None})

    def _saved(self, kind: str, style: Any, metadata: dict[str, None]) -> bytes:
        """The panel grows wherever a tick or a label would be cut off."""
        with mpl.rc_context(style), warnings.catch_warnings(action="ignore"):  # of glyphs that only the browser has
            figure, file = self._figure(), BytesIO()
            contents = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
            extent = Bbox.union([figure.bbox_inches, contents.padded(0.04)])
            figure.savefig(file, format=kind, metadata=metadata, bbox_inches=extent)
        return file.getvalue()

    def _figure(self) -> Figure:
        """The margins are fixed, since a layout engine would draw everything twice."""
        height = 0.8 + ROW_HEIGHT * self.rows if self.rows else HEIGHT
        left, bottom = 0.36 if self.rows else 0.19, 0.48 / height
        figure = Figure((WIDTH, height))
        axes = figure.add_axes((left, bottom, 0.94 - left, 1 - bottom - 0.1 / height), xlabel=self.x, ylabel=self.y)
        axes.locator_params(axis="x", nbins=5)  # more would run into each other
        self.draw(axes)
        if axes.get_legend_handles_labels()[0] and not axes.get_legend():
            axes.legend()
        if legend := axes.get_legend():
            texts = legend.get_texts()
            for text, name in zip(texts, shortened([text.get_text() for text in texts], 28), strict=True):
                text.set_text(name)
        return figure


def line_of(name: str, baseline: bool) -> dict[str, Any]:
    """The arguments for one curve. Models take the colours in turn."""
    return {"label": label(name)} | ({"color": GREY, "linestyle": "--"} if baseline else {})


def label(text: str) -> str:
    """Users' text for a plot. A legend would skip it if it began with `_`, and XML has no control characters."""
    printable = "".join(character for character in text if character.isprintable())
    return f" {printable}" if printable.startswith("_") else printable


def shortened(texts: Sequence[str], most: int) -> list[str]:
    """Labels of at most this length, which still differ wherever the texts do."""
    names = list(map(label, texts))
    distinct = sorted(set(names))
    short = {}
    for place, name in enumerate(distinct):
        neighbours = set(distinct[max(0, place - 1) : place + 2]) - {name}
        differs_at = max((len(commonprefix([name, other])) for other in neighbours), default=0)  # noqa: RUF071 (no paths)
        short[name] = _cut(name, differs_at, most)
    if len(set(short.values())) < len(distinct):
        return [fill(name, most) for name in names]
    return [short[name] for name in names]


def _cut(name: str, kept: int, most: int) -> str:
    """Keeps its beginning, and what stands around the place `kept`."""
    if len(name) <= most or kept < most - 1:
        return name if len(name) <= most else f"{name[: most - 1]}…"
    head = most // 4
    room = most - head - 1
    tail = name[min(kept - room // 3, len(name) - room) :]
    return f"{name[:head]}…{_cut(tail, 0, room)}"
