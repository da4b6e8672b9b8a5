"""The AUROC and the ECE on copies of the images that are shifted more and more."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.data.shifts import shifted_images
from trainables.evaluation import figures
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.measures.subject import Found, Subject
from trainables.evaluation.metric_names import SHIFTED, SHIFTS, STRENGTHS


def shifted(subject: Subject) -> Iterator[Found]:
    """`shifted/KIND/STRENGTH/…`, and the mean over the kinds. At strength 0 the images are as they are."""
    if not subject.settings.attack:
        return
    images = subject.some(subject.settings.attack.images)
    yield _under("0", _estimates(subject, images))
    for strength in STRENGTHS:
        each = []
        for kind in SHIFTS:
            each.append(_estimates(subject, shifted_images(images, kind, strength)))
            yield _under(f"{kind}/{strength}", each[-1])
        defined = [name for name in each[0] if all(name in found for found in each)]
        yield _under(str(strength), {name: _mean([found[name] for found in each]) for name in defined})


def _estimates(subject: Subject, images: ImageSet) -> Found:
    table, found = subject.table(images), {}
    for name, values in figures.all_figures(table, table.ground_truth.resamples, with_clinical=False):
        if name in ("auroc", "ece") and np.isfinite(values[0]):
            estimate = Estimate.of if name == "auroc" else Estimate.of_calibration_error
            found[name] = estimate(values, cases=figures.cases_behind(name, table, None))
    return found


def _mean(copies: list[Estimate]) -> Estimate:
    """All copies are of the same patients, so together they rest on no more cases than one does."""
    return replace(Estimate.mean(copies), cases=copies[0].cases)


def _under(prefix: str, found: Found) -> Found:
    return {f"{SHIFTED}/{prefix}/{name}": estimate for name, estimate in found.items()}
