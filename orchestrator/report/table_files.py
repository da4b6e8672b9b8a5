"""A table as a file: CSV with every digit for programs, and LaTeX for a paper."""

from collections.abc import Iterator
from io import StringIO
from typing import Any

from orchestrator.report.blocks import IntervalCell, Table
from orchestrator.report.spreadsheet import write_csv
from orchestrator.report.words import CODE, decimal, ends, written

# What LaTeX would obey, and the report's own signs that pdfLaTeX does not know.
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # at a row's start, `\\` would take `[` or `*` as its own
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "×": r"$\times$",
        "→": r"$\to$",
        "⚠": r"\dag{}",
    }
)


def as_csv(table: Table) -> bytes:
    text = StringIO()
    write_csv(text, _flat(table))
    return text.getvalue().encode(errors="backslashreplace")


def _flat(table: Table) -> Iterator[list[Any]]:
    """With a column for each end of an interval."""
    widths = [3 if is_wide else 1 for is_wide in table.columns_with(IntervalCell)]
    header = [(name, f"{name} low", f"{name} high") for name in table.header]
    for row in [header, *(map(_with_ends, row) for row in table.rows)]:
        yield [value for values, width in zip(row, widths, strict=True) for value in values[:width]]


def _with_ends(cell: Any) -> tuple[Any, Any, Any]:
    return (cell.value, cell.low, cell.high) if isinstance(cell, IntervalCell) else (cell, cell, cell)


def as_latex(table: Table) -> bytes:
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
    brackets = (
        "Brackets hold 95% intervals." if any(table.columns_with(IntervalCell)) and "95%" not in table.note else ""
    )
    caption = " ".join(filter(None, [table.title and f"{table.title}.", brackets, CODE.sub(r"\1", table.note)]))
    lines = [
        r"% Needs \usepackage{booktabs, adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(caption or table.name)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(escaped, table.shown_header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_cell, row)) + r" \\" for row in table.shown_rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""]).encode(errors="replace")


def _latex_cell(cell: Any) -> str:
    if isinstance(cell, IntervalCell):
        return escaped(f"{'⚠ ' if cell.alarming else ''}{decimal(cell.value)} ({ends(cell.low, cell.high)})")
    return escaped(written(cell))


def escaped(text: str) -> str:
    """Users' text for LaTeX, on one line."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line.translate(ESCAPES).replace("--", "-{}-")  # or a flag's two hyphens would become a dash
