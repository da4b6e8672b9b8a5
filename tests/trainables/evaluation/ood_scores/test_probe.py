"""A user's score that reads logits and runs the network."""

import numpy as np
import pytest
import torch

from tests.samples import CLASSIFIER, EVERY_METHOD, digits
from trainables.evaluation import forward
from trainables.evaluation.ood_scores.base import OodScore
from trainables.evaluation.ood_scores.detectors import Detectors
from trainables.methods.building import new_network


class Odin(OodScore):
    def fit(self, train):
        self.usual = torch.cat([self.score(batch) for batch in train.batches()]).mean()
        self.logits = torch.from_numpy(train.logits)

    def score(self, images):
        x = images.inputs.requires_grad_()
        np.testing.assert_allclose(images.network(x).detach(), images.logits, atol=1e-5)
        (gradient,) = torch.autograd.grad(images.network(x).log_softmax(1).amax(1).sum(), x)
        return images.network(x + 0.01 * gradient.sign()).softmax(1).amax(1)


class Careless(OodScore):
    def score(self, images):
        images.network.train()(images.inputs + torch.randn_like(images.inputs)).amax(1).sum().backward()
        norm = sum(weights.grad.abs().sum() for weights in images.network.parameters() if weights.grad is not None)
        return norm.expand(len(images.pixels))


def scored(kind, settings, monkeypatch):
    monkeypatch.setattr("trainables.evaluation.ood_scores.detectors.kinds_for", lambda _: {"Own": kind})
    data = digits()
    images, net = data.val.images.some(12), new_network(settings, data.train.shape, data.task).requires_grad_(False)
    detectors = Detectors.fit(settings, "msp", forward.representations(settings, net, images))
    return net, detectors.scores["Own"], lambda: forward.predict(settings, net, images, detectors).scores["Own"]


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_a_score_gets_logits_and_gradients_of_every_method(name, monkeypatch):
    monkeypatch.setattr(forward, "BATCH_PIXELS", 1)
    _, score, scores = scored(Odin, EVERY_METHOD[name], monkeypatch)
    assert isinstance(score.logits, np.ndarray)
    assert score.logits.shape == (12, len(digits().classes))
    assert scores().mean() == pytest.approx(score.usual)


def test_a_score_leaves_no_trace_in_the_network_or_the_generator(monkeypatch):
    net, _, scores = scored(Careless, CLASSIFIER, monkeypatch)
    generator, first = torch.get_rng_state(), scores()
    assert torch.equal(torch.get_rng_state(), generator)
    torch.rand(1)
    assert (scores() == first).all()
    assert (first > 0).all()
    assert not net.training
    assert all(weights.grad is None and not weights.requires_grad for weights in net.parameters())


def test_a_network_with_spectral_norm_can_be_run(monkeypatch):
    net, _, scores = scored(Odin, CLASSIFIER, monkeypatch)
    torch.nn.utils.spectral_norm(net.head.requires_grad_())
    assert np.isfinite(scores()).all()
