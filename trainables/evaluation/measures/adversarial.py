"""Accuracy under attack: projected gradient descent in an L2 ball (Madry et al. 2018).

A model whose gradients mislead only seems robust (Athalye et al. 2018). So an image that withstands the attack must
also withstand one that uses no gradient, and give way to one that has no bound. Otherwise it is `masked`, and lost.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.evaluation.bootstrap import UNBOUNDED, Estimate
from trainables.evaluation.forward import batch_size, drawn_log_probabilities
from trainables.evaluation.measures.subject import Found, Subject
from trainables.evaluation.metric_names import ADVERSARIAL
from trainables.evaluation.table import GroundTruth
from trainables.methods.ascent import gradient_of, stepped
from trainables.methods.base import log_mean
from trainables.tasks import UNKNOWN

QUERIES = 100  # of the attack that uses no gradient
GRIDS = (1, 2, 4, 7, 14)  # cells across, in its random changes
UNBOUNDED_STEPS = 50


def adversarial(subject: Subject) -> Iterator[Found]:
    settings, attack = subject.settings, subject.settings.attack
    if not attack:
        return
    images, questions = _one_question_each(subject.some(attack.images))
    radius = attack.radius_at(images.shape[1])
    passes = settings.networks * getattr(settings, "draws", 1) * (1 + len(subject.others))  # whose graphs are all kept
    size, batches = max(1, batch_size(settings, images) // passes), []
    for start in range(0, len(images), size):
        rows = np.arange(start, min(start + size, len(images)))
        target = Target.of(subject, images.subset(rows), questions[rows])
        batches.append([one.cpu().numpy() for one in target.outcomes(radius, attack.steps)])
        yield {}
    if not batches:
        return

    answers, right, withstood, searched, immovable = map(np.concatenate, zip(*batches, strict=True))
    can_be_moved = (answers != answers[0]).any(axis=0)[questions]  # a model that has one answer for all hides nothing
    robust = searched & ~(immovable & can_be_moved)
    resamples, patients = GroundTruth.of_images(images).resamples, len(np.unique(images.patients))
    shares = {"accuracy": robust, "clean_accuracy": right, "masked": withstood & ~robust}
    yield {f"{ADVERSARIAL}/{name}": Estimate.of(resamples.mean(one), cases=patients) for name, one in shares.items()}
    yield {f"{ADVERSARIAL}/radius": Estimate(radius, np.zeros(resamples.counts.shape[1] - 1), UNBOUNDED)}


def _one_question_each(images: ImageSet) -> tuple[ImageSet, np.ndarray]:
    """With several findings, an image is attacked on one whose label is known, which is chosen at random."""
    known = images.labels.reshape(len(images), -1) != UNKNOWN
    questions = np.where(known, np.random.default_rng(0).random(known.shape), -1).argmax(axis=1)
    return images.subset(known.any(axis=1)), questions[known.any(axis=1)]


@dataclass(frozen=True)
class Target:
    """A batch under attack. An attack takes the mask of the images that are still right, and gives a smaller one."""

    subject: Subject
    pixels: Tensor
    questions: Tensor
    labels: Tensor  # the right answer to each image's question
    answers: Tensor  # (images, all questions): the model's, before any attack

    @classmethod
    @torch.no_grad()
    def of(cls, subject: Subject, images: ImageSet, questions: np.ndarray) -> "Target":
        pixels = scaled(images.take(slice(None)), subject.net.device)
        labels = images.labels.reshape(len(images), -1)[np.arange(len(images)), questions]
        asked, right_answers = (torch.as_tensor(one).long().to(pixels.device) for one in (questions, labels))
        return cls(subject, pixels, asked, right_answers, log_mean(_drawn(subject, pixels)).argmax(dim=-1))

    def outcomes(self, radius: float, steps: int) -> tuple[Tensor, ...]:
        """Its answers, and which images are right: at first, after PGD, after the search, and with no bound."""
        right = self.answers.gather(1, self.questions[:, None])[:, 0] == self.labels
        withstood = self.right_after_pgd(right, radius, steps)
        searched = self.right_after_search(withstood, radius)
        immovable = self.right_after_pgd(searched, math.sqrt(self.pixels[0].numel()), UNBOUNDED_STEPS, bounded=False)
        return self.answers, right, withstood, searched, immovable

    def margins(self, which: Tensor, pixels: Tensor, smooth: bool = False) -> Tensor:
        """How far the likeliest wrong answer leads the right one. In logs, so that no softmax saturates.

        `smooth` counts all wrong answers, as the cross-entropy does. It also takes the mean of the draws' logs, since
        the mean of draws that disagree can still saturate.
        """
        drawn = _drawn(self.subject, pixels)[:, torch.arange(len(pixels)), self.questions[which]]
        log_p, labels = drawn.mean(dim=0) if smooth else log_mean(drawn), self.labels[which, None]
        wrong = log_p.scatter(1, labels, -math.inf)
        return (wrong.logsumexp(dim=1) if smooth else wrong.amax(dim=1)) - log_p.gather(1, labels)[:, 0]

    @torch.no_grad()
    def right_after_pgd(self, right: Tensor, reach: float, steps: int, bounded: bool = True) -> Tensor:
        """The first step is as long as `reach`, and the later ones shrink."""
        right, moved = right.clone(), self.pixels.clone()
        for step in range(steps):
            if not len(which := right.nonzero()[:, 0]):
                break
            here, length = moved[which], reach * (1 - step / steps) ** 2
            uphill = gradient_of(partial(self.margins, which, smooth=step < steps / 2), here)
            uphill[(here.abs() == 1) & (uphill * here > 0)] = 0  # no length is spent on making black blacker
            moved[which] = stepped(here, uphill, length, self.pixels[which], reach if bounded else None)
            right[which] = self.margins(which, moved[which]) <= 0
        return right

    @torch.no_grad()
    def right_after_search(self, right: Tensor, radius: float) -> Tensor:
        """Tries random changes of coarse cells, and keeps each one that brings an image nearer to a wrong answer."""
        right, moved, random = right.clone(), self.pixels.clone(), torch.Generator().manual_seed(0)
        best = torch.full_like(right, -math.inf, dtype=torch.float64)
        for query in range(QUERIES):
            if not len(which := right.nonzero()[:, 0]):
                break
            cells = torch.randn(1, moved.shape[1], *[GRIDS[query % len(GRIDS)]] * 2, generator=random)
            change = F.interpolate(cells, moved.shape[2:]).to(moved.device)
            tried = stepped(moved[which], change, radius * (1 - query / QUERIES), self.pixels[which], radius)
            margins = self.margins(which, tried)
            better = margins >= best[which]
            moved[which[better]], best[which[better]], right[which] = tried[better], margins[better], margins <= 0
        return right


def _drawn(subject: Subject, pixels: Tensor) -> Tensor:
    """(draws, images, questions, answers)"""
    drawn = drawn_log_probabilities(subject.settings, subject.net, pixels, subject.others)
    return drawn.reshape(len(drawn), len(pixels), -1, drawn.shape[-1])
