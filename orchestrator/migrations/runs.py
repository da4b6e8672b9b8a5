"""The tags of a run in MLflow."""

from collections.abc import Sequence


def migrate_run(tags: dict[str, str], classes: Sequence[str], multilabel: bool) -> None:
    """Of a run that has metrics. Before it named its positive class, that was the second of two."""
    tags.setdefault("jemsweep.positive", classes[1] if len(classes) == 2 and not multilabel else "(none)")
