"""The overview of the data that `sweep.json` holds."""

from typing import Any


def migrate_overview(overview: dict[str, Any]) -> None:
    """Format 1 has no overview. Format 2 counted no groups in each split, and looked for no shortcuts."""
    if not overview or "groups" in overview:
        return
    overview.update(multilabel=False, age=None, groups=overview["traits"], external={}, shortcuts=[])
    for split in overview["splits"].values():
        split.update(age=None, groups={})
    for ood_set in overview["ood"].values():
        ood_set["separation"] = {}
