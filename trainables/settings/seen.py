"""Which OOD sets a model has seen the like of, among the made-up outliers that it was trained against."""

from collections.abc import Mapping, Sequence

from trainables.settings.sources import Ood
from trainables.settings.training import Training


def seen_sets(ood: Mapping[str, Ood], settings: Training) -> list[str]:
    """Those that are altered in any way in which its outliers are."""
    return [name for name, source in ood.items() if source.alterations & settings.seen_alterations]


def seen_note(model: str, sets: Sequence[str]) -> str:
    return (
        f"Seen by {model}: {', '.join(sets)}. The training's outliers were made in the same way, "
        "which flatters the OOD figures there, and their mean."
    )


def seen_notes(seen: Mapping[str, Sequence[str]]) -> list[str]:
    """From each model's seen sets. Models that have seen the same ones share a note."""
    distinct = dict.fromkeys(tuple(sets) for sets in seen.values() if sets)
    return [seen_note(", ".join(model for model in seen if tuple(seen[model]) == sets), sets) for sets in distinct]
