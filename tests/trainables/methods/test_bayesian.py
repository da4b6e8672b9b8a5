"""Each method's mathematics, against a closed form or a brute-force estimate."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.samples import EVERY_METHOD, digits
from trainables.data.batches import scaled
from trainables.methods import laplace
from trainables.methods.pbp import GaussianMlp, rectified
from trainables.settings import Network
from trainables.tasks import SingleLabel
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


def trained(name, **changes):
    """With no `mass`, which takes a backward pass for each draw."""
    trainer = Trainer(EVERY_METHOD[name].changed({"epochs": 1, "scores": ()} | changes), digits(), device=CPU)
    list(trainer.run())
    return trainer.method, scaled(digits().val.images.sample(8), CPU)


@pytest.mark.parametrize("name", ["mc_dropout", "laplace", "ensemble", "pbp"])
def test_the_two_variances_sum_to_that_of_the_prediction(name):
    method, images = trained(name)
    log_p, scores = method.predict(method.settings, method.model.eval(), images)
    draws = torch.stack(
        [one.logits.double().softmax(dim=1) for one in method.draws(method.settings, method.model, images)]
    )
    p = log_p.exp()
    torch.testing.assert_close(p, draws.mean(dim=0))
    torch.testing.assert_close(-scores["epistemic"], (draws - p).square().mean(dim=(0, 2)))
    torch.testing.assert_close(-scores["epistemic"] - scores["aleatoric"], (p * (1 - p)).mean(dim=1))
    assert (scores["epistemic"] < 0).all()


def test_mc_dropout_has_the_moments_of_dropout_and_leaves_batch_norm_in_evaluation_mode():
    method, images = trained("mc_dropout", **{"network.norm": "batch", "network.dropout": 0.3})
    net = method.model.eval()
    with torch.no_grad():
        logits = torch.stack(
            [one.logits for one in method.draws(replace(method.settings, draws=4000), net, images[:2])]
        )
        variance = net.features(images[:2]).square() @ net.head.weight.square().T * 0.3 / 0.7
        torch.testing.assert_close(logits.mean(dim=0), net(images[:2]).logits, atol=0.05, rtol=0)
    torch.testing.assert_close(logits.var(dim=0), variance, atol=0, rtol=0.1)


def test_an_mlp_has_a_dropout_rate_for_each_layer():
    network = Network(name="mlp", layers=3, dropout=0.1, layer_dropout={"1": 0.4, "3": 0.2})
    method, _ = trained("mc_dropout", network=network)
    assert [layer.p for layer in method.net.modules() if isinstance(layer, torch.nn.Dropout)] == [0.4, 0.1, 0.2]


def test_laplaces_hessian_is_autograds():
    torch.manual_seed(0)
    features, weights, labels = torch.randn(1500, 5).double(), torch.randn(3, 5).double(), torch.randint(3, (1500,))
    expected = torch.func.hessian(lambda w: F.cross_entropy(features @ w.T, labels, reduction="sum"))(weights)
    torch.testing.assert_close(laplace.hessian(features, (features @ weights.T).softmax(dim=1)), expected.view(15, 15))


def test_laplace_draws_from_the_posterior_whose_prior_has_the_most_evidence():
    method, _ = trained("laplace", draws=10_000, network=Network(name="mlp", layers=1, units=4))
    net = method.model
    with torch.no_grad():
        features = F.pad(net.features(scaled(digits().train.take(slice(None)), CPU)), (0, 1), value=1).double()
        weights = torch.cat([net.head.weight, net.head.bias[:, None]], dim=1).double()
    hessian, eye = laplace.hessian(features, (features @ weights.T).softmax(dim=1)), torch.eye(15)

    def evidence(prior):
        return -prior * weights.square().sum() + 15 * np.log(prior) - torch.logdet(hessian + prior * eye)

    prior = float(net.prior_precision)
    assert prior == pytest.approx(max(np.geomspace(1e-2, 1e3, 2000), key=evidence), rel=0.01)
    whitened = net.offsets.flatten(1).double() @ torch.linalg.cholesky(hessian + prior * eye)
    torch.testing.assert_close(whitened.T.cov(), eye.double(), atol=0.07, rtol=0)


def test_a_large_layer_keeps_the_prior_outside_its_leading_directions(monkeypatch):
    exact, images = trained("laplace", draws=200)
    monkeypatch.setattr(laplace, "MAX_HESSIAN_ROWS", 3 * 60)
    cut, _ = trained("laplace", draws=200)
    one, other = (method.predict(method.settings, method.model, images)[1]["epistemic"] for method in (exact, cut))
    assert not torch.equal(one, other)
    torch.testing.assert_close(one, other, rtol=0.25, atol=0)


def test_an_ensembles_members_are_trained_as_if_alone():
    ensemble = Trainer(EVERY_METHOD["ensemble"].changed({"epochs": 1}), digits(), device=CPU)
    alone = Trainer(EVERY_METHOD["classifier"].changed({"epochs": 1}), digits(), device=CPU)
    list(ensemble.run()), list(alone.run())
    first, second = (member.state_dict() for member in ensemble.method.net.members)
    torch.testing.assert_close(first, alone.method.net.state_dict())
    assert not torch.allclose(first["head.weight"], second["head.weight"], atol=0.01)
    orders = ensemble.feed.order(ensemble.method, 0)
    assert (orders[:, 0::2] != orders[:, 1::2]).mean() > 0.9


def test_heteroscedastic_probabilities_are_the_mean_under_the_learned_noise():
    method, images = trained("heteroscedastic")
    net = method.model.eval()
    net.spread.weight.data.zero_()
    net.spread.bias.data.fill_(6)
    with torch.no_grad():
        spread, logits = F.softplus(net.spread(net.features(images))), net(images).logits
        expected = torch.distributions.Normal(logits, spread).sample((100_000,)).softmax(dim=2).mean(dim=0)
    log_p, scores = method.predict(replace(method.settings, draws=2000), net, images)
    torch.testing.assert_close(log_p.exp().float(), expected, atol=0.03, rtol=0)
    assert (expected - logits.softmax(dim=1)).abs().max() > 0.1
    assert "epistemic" not in scores


def test_pbps_moments_are_the_sampled_ones():
    torch.manual_seed(0)
    mean, variance = torch.tensor([-2.0, -0.3, 0.0, 1.5]), torch.tensor([1.0, 0.2, 3.0, 0.5])
    drawn = (mean + variance.sqrt() * torch.randn(1_000_000, 4)).relu()
    torch.testing.assert_close(rectified(mean, variance), (drawn.mean(dim=0), drawn.var(dim=0)), atol=0.01, rtol=0)

    net, image = GaussianMlp(Network(name="mlp", layers=1, units=6), (1, 2, 2), SingleLabel(3)), torch.randn(1, 1, 2, 2)
    with torch.no_grad():
        x = image.view(1, 1, 4)
        for layer, (m, v) in enumerate(zip(net.means, net.variances, strict=True)):
            weights = m + v.uniform_(0.1, 1).sqrt() * torch.randn(300_000, *m.shape)
            x = F.pad(x.relu() if layer else x, (0, 1), value=1) @ weights.mT / m.shape[1] ** 0.5
        torch.testing.assert_close(net.moments(image), (x.mean(dim=0), x.var(dim=0)), atol=0.01, rtol=0.02)


def test_a_pbp_class_has_the_share_of_outputs_in_which_it_is_largest():
    torch.manual_seed(0)
    values, net = torch.tensor([[0.5, 0.2, 0.35]]), GaussianMlp(Network(name="mlp"), (1, 2, 2), SingleLabel(3))
    shares = (values + 0.3 * torch.randn(500_000, 3)).argmax(dim=1).bincount() / 500_000
    torch.testing.assert_close(
        net.output(values, torch.tensor(0.3)).logits.softmax(dim=1)[0], shares, atol=0.004, rtol=0
    )


def test_a_pbp_update_of_a_linear_model_is_bayes_rule():
    method, (image, *_) = trained("pbp")
    net = method.net = GaussianMlp(replace(Network(name="mlp"), layers=0), (1, 8, 8), SingleLabel(3))
    (m,), (v,), target = net.means, net.variances, torch.tensor([0.0, 1.0, 0.0])
    with torch.no_grad():
        x = F.pad(image.flatten(), (0, 1), value=1) / 65**0.5
        covariance = torch.linalg.inv(torch.diag(1 / v[1]) + x.outer(x) / net.noise)
        expected = covariance @ (m[1] / v[1] + x / net.noise), covariance.diag()
    method.absorb(image, target)
    torch.testing.assert_close((m[1].detach(), v[1].detach()), expected, atol=1e-4, rtol=1e-3)
