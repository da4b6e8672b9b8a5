"""The noise in an AUROC that the size of a set alone brings. `status` reads this module, so it imports no NumPy."""

import math
from collections.abc import Iterable
from statistics import fmean


def auroc_standard_error(auroc: float, counts: Iterable[tuple[int, int]], multilabel: bool) -> float | None:
    """Of the mean AUROC over the classes, by Hanley and McNeil (1982). None if no class has an AUROC.

    `counts` holds each class's positives and negatives.
    """
    variances = [_variance(auroc, positives, negatives) for positives, negatives in counts if positives and negatives]
    if not variances:
        return None
    is_binary = len(variances) == 2 and not multilabel  # two classes have one AUROC between them
    return math.sqrt(max(fmean(variances), 0.0) / (1 if is_binary else len(variances)))


def _variance(auroc: float, positives: int, negatives: int) -> float:
    spread = auroc * (1 - auroc)
    spread += (positives - 1) * (auroc / (2 - auroc) - auroc**2)
    spread += (negatives - 1) * (2 * auroc**2 / (1 + auroc) - auroc**2)
    return spread / (positives * negatives)
