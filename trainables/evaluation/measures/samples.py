"""How like real images a model's samples are, and whether they are copies of its training images."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import getattr_static

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.evaluation.bootstrap import UNBOUNDED, Estimate, Resamples
from trainables.evaluation.measures.subject import Found, Subject
from trainables.evaluation.metric_names import SAMPLES
from trainables.evaluation.weights import ratio
from trainables.methods.base import Method
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.networks.backbones.encoder import Encoder
from trainables.networks.taps import LAST
from trainables.seeds import derive
from trainables.settings import Training

AT_ONCE = 256  # images that are drawn, or compared
THUMBNAIL = 32  # pixels across, at most, at which images are compared
NEIGHBOUR = 5  # a copy is twice as near to one training image as to the fifth nearest


def can_draw(settings: Training) -> bool:
    has_its_own = getattr_static(method_of(settings), "generate") is not getattr_static(Method, "generate")
    return has_its_own and not settings.network.head_only


def samples(subject: Subject) -> Iterator[Found]:
    """For scale, `real_kid` has training images in the samples' place, and `real_copies` has held-out ones."""
    settings, data = subject.settings.sampling, subject.data
    if not settings or not data or not can_draw(subject.settings):
        return
    from safetensors.torch import load_file  # here, so that training needs nothing but torch

    from trainables.networks.backbones.fetch import pretrained_weights

    weights = load_file(subject.backbone) if subject.backbone else pretrained_weights(settings.network)
    encoder, count = Encoder(settings.network, weights, subject.net.device), subject.count(settings.count)
    features, thumbnails = [], []
    for batch in _drawn(subject, (data.task.truth(data.train.labels) == 1).sum(axis=0), count, settings.steps):
        if not batch.isfinite().all():
            return
        features.append(encoder.features(ImageSet.of(batch.numpy()))[LAST])
        thumbnails.append(_thumbnails(batch))
        yield {}

    def real(images: ImageSet, name: str) -> Bag:
        """A sample shows one finding, so an image counts once for each of its own."""
        findings = (data.task.truth(images.labels) == 1).sum(axis=1)
        return Bag.of(encoder.features(images)[LAST], images.patients, name, findings)

    held_out = subject.some(count)
    reference, drawn = real(held_out, "held out"), Bag.of(np.concatenate(features), np.arange(count), "drawn")
    for name, bag in ("kid", drawn), ("real_kid", real(data.train.some(count), "train")):
        values = kid(bag, reference)
        yield {f"{SAMPLES}/{name}": Estimate.of(values, UNBOUNDED)} if np.isfinite(values[0]) else {}

    thumbnails += map(_thumbnails, _batches(held_out))
    copied = are_copies(torch.cat(thumbnails), [one for one in (data.train, data.unlabelled) if one])
    for name, flags, bag in ("copies", copied[:count], drawn), ("real_copies", copied[count:], reference):
        yield {f"{SAMPLES}/{name}": Estimate.of(bag.resamples.mean(flags), cases=len(np.unique(bag.patients)))}


@dataclass(frozen=True)
class Bag:
    """The features of a set of images, and how much each image counts in each resample."""

    features: np.ndarray
    patients: np.ndarray
    resamples: Resamples
    weights: np.ndarray  # (images, 1 + resamples)

    @classmethod
    def of(cls, features: np.ndarray, patients: np.ndarray, name: str, shares: np.ndarray | float = 1.0) -> "Bag":
        resamples = Resamples.of(patients, derive("resample", SAMPLES, name))
        weights = resamples.counts[resamples.unit_of] * np.reshape(shares, (-1, 1))
        return cls(features.astype(np.float64), patients, resamples, weights)


def kid(one: Bag, other: Bag) -> np.ndarray:
    """The kernel inception distance (Bińkowski et al. 2018) in each resample. Being unbiased, it can be negative."""
    return _mean_kernel(one, one) + _mean_kernel(other, other) - 2 * _mean_kernel(one, other)


def _mean_kernel(one: Bag, other: Bag) -> np.ndarray:
    """Within a set, pairs of one patient's images are left out. They are alike, and would bias the mean."""
    kernel = (one.features @ other.features.T / one.features.shape[1] + 1) ** 3
    counted = one.patients[:, None] != one.patients if one is other else np.ones_like(kernel)
    return ratio(*((one.weights * (pairs @ other.weights)).sum(axis=0) for pairs in (kernel * counted, counted)))


def are_copies(thumbnails: Tensor, trained_on: list[ImageSet]) -> np.ndarray:
    """Mirrored ones too. A blur is near to many images at once, so mere nearness would call it a copy."""
    both = torch.cat([thumbnails, thumbnails.flip(-1)]).flatten(1)
    nearest = both.new_zeros(len(both), 0)
    for batch in (batch for images in trained_on for batch in _batches(images)):
        distances = torch.cat([nearest, torch.cdist(both, _thumbnails(batch).flatten(1))], dim=1)
        nearest = distances.topk(min(NEIGHBOUR, distances.shape[1]), largest=False).values
    return (2 * nearest[:, 0] <= nearest[:, -1]).view(2, -1).any(dim=0).numpy()


def _drawn(subject: Subject, of_each_class: np.ndarray, count: int, steps: int | None) -> Iterator[Tensor]:
    """Batches on the CPU. Each class is drawn as often as it is seen in training, on average."""
    settings, net = subject.settings, subject.net.eval()
    for label, wanted in enumerate(np.random.default_rng(0).multinomial(count, of_each_class / of_each_class.sum())):
        for done in range(0, wanted, AT_ONCE):
            with seeded(net.device, derive(SAMPLES, label, done)):
                batch = method_of(settings).generate(
                    settings, net, subject.start, subject.images.shape, label, int(min(AT_ONCE, wanted - done)), steps
                )
            yield batch.detach().float().clamp(-1, 1).cpu()


def _batches(images: ImageSet) -> Iterator[Tensor]:
    return (scaled(batch, torch.device("cpu")) for batch in images.in_batches(AT_ONCE))


def _thumbnails(images: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(images, min(THUMBNAIL, images.shape[-1]))
