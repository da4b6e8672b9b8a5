"""`search.require`: bounds on validation metrics, which an epoch must keep if it is to win. Imports no torch."""

from collections.abc import Mapping

Requirements = Mapping[str, tuple[float, float]]  # each metric's lowest and highest value


def unmet(require: Requirements, metrics: Mapping[str, float]) -> float:
    """How far the metrics lie outside their bounds, in all. One that is undefined counts as 1."""
    total = 0.0
    for name, (low, high) in require.items():
        total += max(0.0, low - metrics[name], metrics[name] - high) if name in metrics else 1.0
    return total
