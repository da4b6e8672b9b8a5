"""The optional measures: those that a model's settings must ask for, since they take time or run the user's code.

Each is a function from a `Subject` to estimates, by names with no split. It yields them as they are found, and an empty
mapping after each stretch of work, so that a worker can show that it is alive.
"""

from collections.abc import Collection, Iterator

from trainables.evaluation.measures.adversarial import adversarial
from trainables.evaluation.measures.own import own
from trainables.evaluation.measures.samples import samples
from trainables.evaluation.measures.shifted import shifted
from trainables.evaluation.measures.subject import Found, Subject
from trainables.evaluation.metric_names import ADVERSARIAL, SAMPLES, SHIFTED

MEASURES = {ADVERSARIAL: adversarial, SHIFTED: shifted, SAMPLES: samples, "own": own}


def measuring(subject: Subject, only: Collection[str] = MEASURES) -> Iterator[Found]:
    """`only` holds keys of `MEASURES`. A measure that the settings do not ask for finds nothing."""
    for name, measure in MEASURES.items():
        if name in only:
            yield from measure(subject)


def measured(subject: Subject, only: Collection[str] = MEASURES) -> Found:
    return {name: estimate for found in measuring(subject, only) for name, estimate in found.items()}


def values_of(found: Found, prefix: str) -> dict[str, float]:
    """As they are recorded, under `PREFIX/`."""
    return {f"{prefix}/{name}": float(estimate.value) for name, estimate in found.items()}


def named_in(metrics: Collection[str]) -> set[str]:
    """The measures that give these metrics, such as `val/adversarial/accuracy`."""
    return {name.split("/")[1] for name in metrics if name.count("/") > 1} & MEASURES.keys()
