"""From a model and a split to predictions, and from those to named metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trainables.data.dataset import ImageSet, Split
from trainables.evaluation.forward import predict
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.recorded import split_metrics
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.settings import Training


@dataclass(frozen=True)
class Evaluation:
    """A model's metrics on one split, and the predictions behind them."""

    metrics: dict[str, float]  # an undefined metric is absent
    predictions: SplitPredictions


def evaluate(settings: Training, net: Predictor, classes: Sequence[str], split: Split, prefix: str) -> Evaluation:
    """The metrics of one split, named `PREFIX/…`."""
    return evaluate_with(partial(predict, settings, net), method_of(settings).own_score, classes, split, prefix)


def evaluate_with(
    predictor: Callable[[ImageSet], Predictions],
    own_score: str,
    classes: Sequence[str],
    split: Split,
    prefix: str,
    calibrate: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Evaluation:
    """The same for any predictor. `calibrate` takes and gives log-probabilities, and adds `PREFIX/calibrated/…`."""

    def predicted(images: ImageSet) -> Predictions:
        raw = predictor(images)
        return replace(raw, calibrated=calibrate(raw.log_probabilities)) if calibrate else raw

    predictions = SplitPredictions(
        familiar=predicted(split.images),
        foreign={name: predicted(images) for name, images in split.ood.items()},
        shifted={kind: predicted(images) for kind, images in split.shifted.items()},
    )
    return Evaluation(split_metrics(split, predictions, classes, own_score, prefix), predictions)
