"""Runs a trained network over a set of images, a batch at a time: for its predictions, or for its features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.evaluation.ood_scores.base import Representations
from trainables.evaluation.ood_scores.detectors import Detectors
from trainables.evaluation.ood_scores.pixels import blank, flat
from trainables.evaluation.ood_scores.probe import Probe
from trainables.evaluation.predictions import Predictions, joined_columns
from trainables.methods.base import log_mean
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.networks.backbones.architecture import Backbone
from trainables.networks.taps import tapped
from trainables.settings import Training

Features = dict[str, Tensor]  # (images, width) for each tap

BATCH_PIXELS = 2**17  # height × width × images
FEATURE_BATCH = 256  # images, when a head reads a frozen backbone's features
MAX_WIDTH = 2048  # of a tap's features. A flattened map is wider, and has its neighbouring places averaged


def predict(
    settings: Training,
    net: Predictor,
    images: ImageSet,
    detectors: Detectors | None = None,
    others: Sequence[Predictor] = (),
) -> Predictions:
    """Raw probabilities and OOD scores. With `others`, the folds or repeats of `net`, they are an ensemble's."""
    predicted, probe = [], Probe(net, batch_size(settings, images))
    for batch, inputs, features in _batches(settings, net, images):
        if detectors and not features and not method_of(settings).first_draw_is_plain:
            features = _tapped_pass(net, inputs)
        with tapped(net.taps() if detectors and not features else {}) as seen:
            first = _predicted(settings, net, inputs)
        if detectors:
            forms = Representations(_narrowed(features or seen), flat(batch), None, probe, batch)
            first = replace(first, scores=detectors.added_to(first.scores, forms, blank(batch.take(slice(None)))))
        predicted.append(_mean([first, *(_predicted(settings, one, inputs) for one in others)]) if others else first)
    return Predictions.joined(predicted)


def log_probabilities(settings: Training, net: Predictor, pixels: Tensor, others: Sequence[Predictor] = ()) -> Tensor:
    """Those of `predict` for pixels in [-1, 1], with a gradient: through all draws, members and a frozen backbone."""
    return log_mean(drawn_log_probabilities(settings, net, pixels, others))


def drawn_log_probabilities(settings: Training, net: Predictor, pixels: Tensor, others: Sequence[Predictor]) -> Tensor:
    """(draws of all members, images, *task.logit_shape)"""
    draws = (method_of(settings).draws(settings, member.eval(), member.inputs(pixels)) for member in (net, *others))
    return torch.stack([logits.double().log_softmax(dim=-1) for logits, _ in chain.from_iterable(draws)])


def representations(settings: Training, net: Predictor, images: ImageSet) -> Representations:
    """What the OOD scores are fitted on."""
    batches = _batches(settings, net, images)
    layers = [_narrowed(features or _tapped_pass(net, inputs)) for _, inputs, features in batches]
    probe = Probe(net, batch_size(settings, images))
    return Representations(joined_columns(layers), flat(images), images.labels, probe, images)


def _batches(settings: Training, net: Predictor, images: ImageSet) -> Iterator[tuple[ImageSet, Tensor, Features]]:
    """Each batch and its pixels; or under a frozen backbone, what its head reads and the features of all its taps."""
    net.eval()
    size = FEATURE_BATCH if net.encoder else batch_size(settings, images)
    for start in range(0, len(images), size):
        batch = images.subset(np.arange(start, min(start + size, len(images))))
        if net.encoder:
            features = {name: torch.from_numpy(values) for name, values in net.encoder.features(batch).items()}
            for_head = torch.cat(list(features.values()), dim=1)[:, net.encoder.backbone.head_columns]
            yield batch, for_head.to(net.device), features
        else:
            yield batch, scaled(batch.take(slice(None)), net.device), {}


def batch_size(settings: Training, images: ImageSet) -> int:
    """How many of these images pass through the whole network at once."""
    network = settings.network
    pixels = network.size**2 if isinstance(network, Backbone) else math.prod(images.shape[1:])
    return max(8, BATCH_PIXELS // pixels) // settings.accumulate or 1


def _tapped_pass(net: Predictor, inputs: Tensor) -> Features:
    with torch.no_grad(), tapped(net.taps()) as features:
        net(inputs)
    return features


def _narrowed(features: Features) -> dict[str, np.ndarray]:
    narrowed = {
        name: F.adaptive_avg_pool1d(values, MAX_WIDTH) if values.shape[1] > MAX_WIDTH else values
        for name, values in features.items()
    }
    return {name: values.detach().cpu().numpy() for name, values in narrowed.items()}


def _predicted(settings: Training, net: Predictor, inputs: Tensor) -> Predictions:
    log_p, scores = method_of(settings).predict(settings, net, net.scaling(inputs) if net.encoder else inputs)
    return Predictions(log_p.cpu().numpy(), {name: values.cpu().numpy() for name, values in scores.items()})


def _mean(members: list[Predictions]) -> Predictions:
    """The fitted scores are the first member's. The others are means, or come from the mean probabilities."""
    log_p = np.logaddexp.reduce([member.log_probabilities for member in members]) - np.log(len(members))
    means = {name: np.mean([member.scores[name] for member in members], axis=0) for name in members[-1].scores}
    if "entropy" in means:
        means["entropy"] = (np.exp(log_p) * log_p).sum(axis=-1).reshape(len(log_p), -1).mean(axis=1)
    return Predictions(log_p, members[0].scores | means | Predictions.with_msp(log_p).scores)
