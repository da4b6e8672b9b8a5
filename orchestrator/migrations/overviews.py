"""The overview of the data that `sweep.json` holds."""

from typing import Any

from trainables.data.checks.alarms import ALARMING, BORDER, FILES, UNCHECKED


def migrate_overview(overview: dict[str, Any]) -> None:
    """Format 1 has no overview."""
    if overview and "groups" not in overview:
        _add_groups(overview)
    if isinstance(overview.get("shortcuts"), list):
        overview["shortcuts"] = _by_name(overview["shortcuts"])


def _by_name(listed: list[dict[str, Any]]) -> dict[str, Any]:
    """Format 3 checked only columns, and listed each with each class that it predicts, the best first."""
    found: dict[str, Any] = {name: dict(UNCHECKED) for name in (FILES, BORDER)}
    for one in listed:
        column = found.setdefault(f"group/{one['column']}", one | {"alarm": one["auroc"] >= ALARMING, "classes": {}})
        column["classes"][one["class"]] = one["auroc"]
    return found


def _add_groups(overview: dict[str, Any]) -> None:
    """Format 2 counted no groups in each split, and looked for no shortcuts."""
    overview.update(multilabel=False, age=None, groups=overview["traits"], external={}, shortcuts=[])
    for split in overview["splits"].values():
        split.update(age=None, groups={})
    for ood_set in overview["ood"].values():
        ood_set["separation"] = {}
