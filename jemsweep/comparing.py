"""Sweeps, trials and files of predictions side by side: what the command `compare` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from jemsweep.arguments import Where, store_at
from jemsweep.stored import Sweep
from orchestrator.audit.options import AuditOptions, Scale
from orchestrator.audit.run import named
from orchestrator.report.side_by_side import check_out, write_comparison
from orchestrator.search.headline import spelt
from orchestrator.sweep.compare import compare as side_by_side
from orchestrator.sweep.compare import names_a_file


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` has found."""

    _found: dict[str, Any]

    @property
    def settings(self) -> pd.DataFrame:
        """A row for each setting that differs, and a column for each model or trial."""
        return self._by_entry(self._found["settings"])

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each metric, and a column for each model or trial. `to_dict` has their intervals."""
        metrics = self._found["metrics"].items()
        return self._by_entry({key: {name: one["value"] for name, one in each.items()} for key, each in metrics})

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each pair and test metric: `a` minus `b`, with its 95% interval."""
        columns = ["a", "b", "metric", "value", "low", "high", "paired", "better"]
        return pd.DataFrame(self._found["differences"], columns=columns)

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        return self._found

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self._names)}>"

    def _repr_html_(self) -> str:
        metrics = self._found["metrics"].items()
        with_intervals = self._by_entry(
            {key: {name: spelt(one) for name, one in each.items()} for key, each in metrics}
        )
        frames = [self.settings, with_intervals, self.differences.round(3).fillna("")]
        tables = [frame.to_html(na_rep="", border=0) for frame in frames if not frame.empty]
        return "".join([*tables, *(f"<p>{escape(note)}</p>" for note in self._found["notes"])])

    @property
    def _names(self) -> list[str]:
        return [entry["name"] for entry in self._found["entries"]]

    def _by_entry(self, rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=self._names)


def compare(
    *sweeps: Sweep | Where | pd.DataFrame,
    out: Where | None = None,
    positive: str | int | None = None,
    probability: str | Sequence[str] = (),
    on: str | None = None,
    scale: Scale | None = None,
    store: Where | None = None,
) -> Comparison:
    """Each is a `Sweep`; a name as `SWEEP`, `SWEEP/MODEL` or `SWEEP/TRIAL`; or predictions, as a file or a DataFrame.

    `probability`, `on` and `scale` say how to read the predictions, as for `audit`.
    `out` is a .html, .csv or .json file.
    """
    options = AuditOptions.among(locals())
    own = [one._records.store for one in sweeps if isinstance(one, Sweep)]
    named_in = own[0] if own and not store else store_at(store)
    places, paths, frames = [], [], []
    for one in sweeps:
        if isinstance(one, Sweep):
            places.append((one._records.store, one.name))
        elif isinstance(one, pd.DataFrame):
            frames.append(one)
        elif isinstance(one, str) and not names_a_file(one):
            places.append((named_in, one))
        else:
            paths.append(Path(one))
    if out:
        check_out(Path(out), paths)
    files = named(paths) | {"predictions" if n == 1 else f"predictions {n}": one for n, one in enumerate(frames, 1)}
    found = side_by_side(places, files, options)
    if out:
        write_comparison(found, Path(out))
    return Comparison(found)
