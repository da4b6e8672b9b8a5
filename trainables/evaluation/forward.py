"""Runs a trained network over a set of images, a batch at a time: for its predictions, its features, or both."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.evaluation.predictions import Predictions
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.networks.backbones.architecture import Backbone
from trainables.networks.taps import tapped
from trainables.settings import Training

Features = dict[str, np.ndarray]  # (images, width) for each tap

BATCH_PIXELS = 2**17  # height × width × images
FEATURE_BATCH = 256  # images, when a head reads a frozen backbone's features
MAX_WIDTH = 2048  # of a tap's features. A flattened map is wider, and has its neighbouring places averaged


def predict(settings: Training, net: Predictor, images: ImageSet) -> Predictions:
    kind = method_of(settings)
    return _joined([kind.predict(settings, net, inputs) for inputs, _ in _batches(settings, net, images)])


def feature_batches(settings: Training, net: Predictor, images: ImageSet) -> Iterator[Features]:
    for inputs, features in _batches(settings, net, images):
        yield _narrowed(features or _tapped_pass(net, inputs))


def predict_with_features(settings: Training, net: Predictor, images: ImageSet) -> tuple[Predictions, Features]:
    """In one pass where the method allows it."""
    kind, predicted, found = method_of(settings), [], []
    for inputs, features in _batches(settings, net, images):
        if not features and not kind.first_draw_is_plain:
            features = _tapped_pass(net, inputs)
        with tapped({} if features else net.taps()) as seen:
            predicted.append(kind.predict(settings, net, inputs))
        found.append(_narrowed(features or seen))
    return _joined(predicted), {name: np.concatenate([batch[name] for batch in found]) for name in found[0]}


def _batches(settings: Training, net: Predictor, images: ImageSet) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    """What the network takes. A frozen backbone's features come with it."""
    net.eval()
    size = FEATURE_BATCH if net.encoder else _batch_size(settings, images)
    for start in range(0, len(images), size):
        if net.encoder:
            batch = images.subset(np.arange(start, min(start + size, len(images))))
            features = {name: torch.from_numpy(values) for name, values in net.encoder.features(batch).items()}
            for_head = torch.cat(list(features.values()), dim=1)[:, net.encoder.backbone.head_columns]
            yield net.scaling(for_head.to(net.device)), features
        else:
            yield scaled(images.take(slice(start, start + size)), net.device), {}


def _batch_size(settings: Training, images: ImageSet) -> int:
    network = settings.network
    pixels = network.size**2 if isinstance(network, Backbone) else math.prod(images.shape[1:])
    return max(8, BATCH_PIXELS // pixels) // settings.accumulate or 1


def _tapped_pass(net: Predictor, inputs: Tensor) -> dict[str, Tensor]:
    with torch.no_grad(), tapped(net.taps()) as features:
        net(inputs)
    return features


def _narrowed(features: dict[str, Tensor]) -> Features:
    narrowed = {
        name: F.adaptive_avg_pool1d(values, MAX_WIDTH) if values.shape[1] > MAX_WIDTH else values
        for name, values in features.items()
    }
    return {name: values.detach().cpu().numpy() for name, values in narrowed.items()}


def _joined(batches: list[tuple[Tensor, dict[str, Tensor]]]) -> Predictions:
    outputs, scores = zip(*batches, strict=True)
    return Predictions(
        torch.cat(outputs).cpu().numpy(),
        {name: torch.cat([batch[name] for batch in scores]).cpu().numpy() for name in scores[0]},
    )
