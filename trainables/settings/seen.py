"""Which OOD sets a model has seen the like of, among the made-up outliers that it was trained against."""

from collections.abc import Mapping, Sequence

from trainables.settings.sources import Ood
from trainables.settings.training import Training


def seen_sets(ood: Mapping[str, Ood], settings: Training) -> list[str]:
    """Those that are altered in any way in which its outliers are."""
    return [name for name, source in ood.items() if source.alterations & settings.seen_alterations]


def seen_note(model: str, sets: Sequence[str]) -> str:
    return (
        f"Seen by {model}: {', '.join(sets)}. Its training's outliers were made in the same way, "
        "which flatters its OOD figures there, and their mean."
    )
