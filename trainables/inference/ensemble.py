"""A winner's folds or repeats, which predict as one model by their mean probability."""

from collections.abc import Sequence

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.evaluation import forward
from trainables.evaluation.fitted import predict_with
from trainables.evaluation.ood_scores.detectors import Detectors
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import confidences
from trainables.networks import Predictor
from trainables.networks.backbones.encoder import Encoder
from trainables.settings import Training


class SharedEncoder(Encoder):
    """Remembers its last batch, so that the heads on one frozen backbone cost one pass through it."""

    last: tuple[ImageSet, dict[str, np.ndarray]] | None = None

    def features(self, images: ImageSet) -> dict[str, np.ndarray]:
        if not (self.last and self.last[0].pixels is images.pixels and np.array_equal(self.last[0].rows, images.rows)):
            self.last = images, super().features(images)
        return self.last[1]


def share_backbone(first: Predictor, others: Sequence[Predictor]) -> None:
    if first.encoder and others:
        shared = SharedEncoder(first.encoder.backbone, first.encoder.weights, first.encoder.device)
        for net in (first, *others):
            net.encoder = shared


def predict(
    settings: Training, first: Predictor, others: Sequence[Predictor], detectors: Detectors | None, images: ImageSet
) -> Predictions:
    """The fitted scores are the first member's. The others are means, or come from the mean probabilities."""
    batches = []
    for start in range(0, len(images), forward.FEATURE_BATCH):
        batch = images.subset(np.arange(start, min(start + forward.FEATURE_BATCH, len(images))))
        members = [predict_with(settings, first, detectors, batch)]
        members += [forward.predict(settings, net, batch) for net in others]
        batches.append(_mean(members))
    return Predictions.joined(batches)


def _mean(members: list[Predictions]) -> Predictions:
    log_p = np.logaddexp.reduce([member.log_probabilities for member in members]) - np.log(len(members))
    means = {name: np.mean([member.scores[name] for member in members], axis=0) for name in members[-1].scores}
    means["msp"] = confidences(log_p).mean(axis=1)
    if "entropy" in means:
        means["entropy"] = (np.exp(log_p) * log_p).sum(axis=-1).reshape(len(log_p), -1).mean(axis=1)
    return Predictions(log_p, members[0].scores | means)
