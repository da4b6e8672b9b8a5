"""An OOD set may differ from the data in brightness or shape alone, and then says little about a detector."""

from collections.abc import Iterator

import numpy as np

from trainables.data.checks.guessing import LIKELY, auroc, chance_error
from trainables.data.table import ImageTable

SEPARATES = 0.85  # the AUROC from which a measure is pointed out
MEASURES = {"brightness": "mean brightness", "aspect_ratio": "aspect ratio"}


def separation(ood: ImageTable, data: ImageTable) -> dict[str, float]:
    """The AUROC with which each trivial measure alone tells the OOD set from the data, by either extreme or by both."""
    found = {}
    for measure in ood.rows.filter(items=MEASURES):
        values = np.concatenate([ood.rows[measure], data.rows[measure]]).round(2)
        is_foreign = np.arange(len(values)) < len(ood.rows)
        oddness = np.abs(values - np.median(values[~is_foreign]))
        areas = [auroc(scores, is_foreign, ~is_foreign) for scores in (values, -values, oddness)]
        found[measure] = round(max(areas), 3)
    return found


def separation_warnings(name: str, ood: ImageTable, data: ImageTable) -> Iterator[str]:
    least = max(SEPARATES, 0.5 + LIKELY * chance_error(len(ood.rows), len(data.rows)))
    for measure, area in separation(ood, data).items():
        if area >= least:
            yield (
                f"The {MEASURES[measure]} alone tells the OOD set {name} from the data, at AUROC {area:.2f}. "
                "A detector that scores no higher on this set may have noticed nothing else."
            )
    has_oblong = any((table.rows["aspect_ratio"].round(2) != 1).any() for table in (ood, data))
    if ood.fit != data.fit and has_oblong:
        yield (
            f"The OOD set {name} has the fit {ood.fit}, and data.fit is {data.fit}. That alone can make the same "
            "pictures look foreign, so keep them different only where one set was stored that way."
        )
