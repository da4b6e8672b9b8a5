"""The figures that sum a model up, and the report's headline as it was stored, so that the terminal has it at once."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from trainables.evaluation.metric_names import HEADLINE

KEY_METRICS = (*HEADLINE, "ap", "calibrated/ece", "mce", "robust/auroc", "adversarial/accuracy", "samples/kid")


def key_metrics(names: Collection[str], splits: Collection[str] = ("test", "val")) -> list[str]:
    """Of the many recorded names, the few that a person reads first, in order. External sets count as `test`."""
    found = []
    for split in splits:
        found += [f"{split}/{name}" for name in KEY_METRICS if f"{split}/{name}" in names]
        if split == "test":
            found += [name for name in names if re.fullmatch(r"external/[^/]+/(auroc|sensitivity|specificity)", name)]
    return found


def stored_headline(records: Records, record: SweepRecord) -> dict[str, Any]:
    """It is empty unless the sweep is finished, since only then is its report current."""
    headline: dict[str, Any] = {"rows": [], "warnings": [], "answer": [], "leader": None}
    if record.state == "finished" and record.report:
        with suppress(ValueError):  # the file is missing or damaged
            return headline | json.loads(records.store.read(records.key("report", "headline.json")) or b"")
    return headline


def spelt(figure: Mapping[str, Any] | None) -> str:
    """A value with its 95% interval, where it has one."""
    if not figure or figure["value"] is None:
        return ""
    if figure.get("low") is None or figure.get("high") is None:
        return f"{figure['value']:.3f}"
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**figure)
