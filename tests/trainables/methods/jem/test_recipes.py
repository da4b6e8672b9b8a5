"""Each recipe gives the weights of a plain loop that is written from its paper, when both get the same random draws."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.samples import digits
from trainables.data.augmentation import augmented
from trainables.methods.jem.recipes import RECIPES
from trainables.networks.net import batch_norms
from trainables.settings import Augment, Jem, Network
from trainables.training.schedule import learning_rate
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
STEPS, WARMUP = 6, 2
SMALL = {"epochs": 1, "epoch_steps": STEPS, "warmup": WARMUP, "batch_size": 8, "sgld.chains": 6, "fast": False}


def trained(recipe, monkeypatch, changes=None):
    """The network before and after, and what each step drew."""
    trainer = Trainer(Jem().changed(RECIPES[recipe] | SMALL | (changes or {})), digits(), device=CPU)
    method, steps, randn_like = trainer.method, [], torch.randn_like
    first, draw, inputs = deepcopy(method.net), method.replay.draw, method.drawn_inputs
    if method.curriculum:
        method.curriculum.steps += 2

    def drawn_chains():
        steps.append({"chains": draw(), "noise": [], "labels": method.labels.clone()})
        return steps[-1]["chains"]

    def drawn_noise(like):
        steps[-1]["noise"].append(randn_like(like))
        return steps[-1]["noise"][-1]

    def drawn_inputs():
        steps[-1] |= {"plain": method.images.clone(), "images": inputs(), "data": method.density_images.clone()}
        return steps[-1]["images"]

    method.replay.draw, method.drawn_inputs = drawn_chains, drawn_inputs
    with monkeypatch.context() as patch:
        patch.setattr(torch, "randn_like", lambda like: drawn_noise(like) if steps else randn_like(like))
        assert trainer.stretch(trainer.batches()) is None
    return first, method.net, steps


def f(net, images):
    return net(images).logits.logsumexp(dim=1)


def slope(values, at):
    return torch.autograd.grad(values.sum(), at)[0]


def jem_loss(net, step, samples):
    return (
        f(net, samples).mean()
        - f(net, step["data"]).mean()
        + F.cross_entropy(net(step["images"]).logits, step["labels"])
    )


def descend(optimizer, loss, lr):
    optimizer.param_groups[0]["lr"] = lr
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def original(net, steps):
    optimizer = torch.optim.Adam(net.parameters())
    for step, share in zip(steps, (0.5, 1, 1, 1, 1, 0.09), strict=True):
        x = step["chains"]
        for noise in step["noise"][:20]:
            x = (x + slope(f(net, x.requires_grad_()), x) + 0.01 * noise).detach()
        descend(optimizer, jem_loss(net, step, x), 1e-4 * share)


def jem_plus(net, steps):
    optimizer = torch.optim.SGD(net.parameters(), momentum=0.9, weight_decay=4e-4)
    first_layer, other_layers = net.body[0], net.body[1:]
    for step, share in zip(steps, (0.5, 1, 0.2, 0.2, 0.04, 0.008), strict=True):
        x = step["chains"]
        for _ in range(10):
            hidden = first_layer(x)
            costate = slope(net.head(other_layers(hidden)).logsumexp(dim=1), hidden)
            for _ in range(5):
                inner = slope(first_layer(x.requires_grad_()) * costate, x)
                x = (x + 0.2 * inner.clamp(-1, 1)).clamp(-1, 1).detach()
        descend(optimizer, jem_loss(net, step, x), 0.01 * share)


def sada(net, steps):
    optimizer = torch.optim.SGD(net.parameters(), momentum=0.9, weight_decay=5e-4)
    for step, share in zip(steps, (0.5, 1, 0.2, 0.2, 0.04, 0.008), strict=True):
        x = step["chains"]
        for _ in range(5):
            x = (x + slope(f(net, x.requires_grad_()), x).clamp(-1, 1)).clamp(-1, 1).detach()
        gradients = torch.autograd.grad(jem_loss(net, step, x), list(net.parameters()))
        worst = deepcopy(net)
        norm = sum((weight * g).square().sum() for weight, g in zip(net.parameters(), gradients, strict=True)).sqrt()
        for weight, g in zip(worst.parameters(), gradients, strict=True):
            weight.data += 2 * weight.data.square() * g / norm.detach()
        jem_loss(worst, step, x).backward()
        for weight, there in zip(net.parameters(), worst.parameters(), strict=True):
            weight.grad = there.grad
        optimizer.param_groups[0]["lr"] = 0.01 * share
        optimizer.step()


def dat(net, steps):
    def unit(g):
        return g / g.flatten(1).norm(dim=1).view(-1, 1, 1, 1)

    optimizer = torch.optim.SGD(net.parameters(), momentum=0.9, nesterov=True)
    for step, share in zip(steps, (0.5, 1, 1, 1, 1, 1), strict=True):
        n, x, y = step["chains"], step["plain"], step["labels"]
        for _ in range(2):
            n = (n + 0.2 * unit(slope(net(n.requires_grad_()).logits[range(6), y[:6]], n))).clamp(-1, 1).detach()
        a = x.clone()
        for _ in range(10):
            a = (a + 0.2 * unit(slope(F.cross_entropy(net(a.requires_grad_()).logits, y), a))).detach()
            a = (x + (a - x).renorm(2, 0, 1.0)).clamp(-1, 1)
        loss = (F.softplus(-f(net, x)).mean() + F.softplus(f(net, n)).mean()) / 2 + F.cross_entropy(net(a).logits, y)
        descend(optimizer, loss, 1e-3 * share)


GENTLE = {"lr": 0.01, "density_batch": 8, "sgld.buffer": 32}  # at the papers' 0.1, six steps magnify rounding


@pytest.mark.parametrize(
    ("recipe", "plain_loop", "changes"),
    [
        ("original", original, {"density_batch": 8, "sgld.buffer": 32}),
        ("jem++", jem_plus, GENTLE),
        ("sada", sada, GENTLE),
        ("dat", dat, {"optimizer": "nesterov", "momentum": 0.9}),
    ],
)
def test_a_recipe_trains_as_its_plain_loop_does(recipe, plain_loop, changes, monkeypatch):
    first, found, steps = trained(recipe, monkeypatch, {"momentum": 0.9, "network.name": "convnet4"} | changes)
    expected = deepcopy(first).train()
    plain_loop(expected, steps)
    first, found, expected = (torch.cat([w.flatten() for w in net.parameters()]) for net in (first, found, expected))
    assert (found - expected).norm() < 0.01 * (expected - first).norm()


@pytest.mark.parametrize(
    ("recipe", "rates"),
    [
        ("original", {159: 1e-4, 160: 3e-5, 179: 3e-5, 180: 9e-6}),
        ("jem++", {49: 0.1, 50: 0.02, 100: 4e-3, 124: 4e-3, 125: 8e-4}),
        ("sada", {59: 0.1, 60: 0.02, 120: 4e-3, 180: 8e-4}),
    ],
)
def test_the_rate_falls_after_the_published_epochs(recipe, rates):
    settings = Jem().changed(RECIPES[recipe])
    assert {epoch: learning_rate(settings, 703 * epoch + 1, 703) for epoch in rates} == pytest.approx(rates)


def test_padding_and_cropping_gives_every_window_of_the_mirrored_image_and_no_other():
    torch.manual_seed(0)
    image = torch.rand(1, 3, 6, 7)
    padded = F.pad(image, (2, 2, 2, 2), "reflect")
    windows = torch.cat([padded[..., y : y + 6, x : x + 7] for y in range(5) for x in range(5)])
    cropped = augmented(image.expand(500, -1, -1, -1), Augment(pad=2), 0)
    assert torch.equal(cropped.unique(dim=0), windows.unique(dim=0))


def test_a_full_covariance_is_each_classs_own():
    trainer = Trainer(Jem().changed(RECIPES["sada"] | SMALL | {"sgld.buffer": 6}), digits(), device=CPU)
    train, components = digits().train, trainer.method.start.gaussians["1"].components
    pixels = train.take(train.labels == 1).reshape(-1, 64) / 127.5 - 1
    np.testing.assert_allclose(components.T @ components, np.cov(pixels.T, bias=True) + 1e-4 * np.eye(64), atol=1e-5)


def test_sharpness_aware_steps_move_batch_norm_once_for_each_batch(monkeypatch):
    _, net, _ = trained("sada", monkeypatch, GENTLE)
    assert {int(value) for name, value in net.state_dict().items() if "num_batches" in name} == {3 * STEPS}


def test_dats_steps_rise_only_while_the_samples_are_told_from_the_data():
    settings = Jem().changed(RECIPES["dat"] | SMALL | {"sgld.steps": 2})
    curriculum, steps = Trainer(settings, digits(), device=CPU).method.curriculum, []
    for separation in (0.9, 0.8, 0.9, 0.6, 1, 1, 1, 1):
        curriculum.see(torch.tensor(separation), 500)
        steps.append(int(curriculum.steps))
    assert steps == [0, 1, 1, 1, 1, 2, 2, 2]


def test_dat_goes_on_in_more_parts_and_is_timed_at_its_mean_steps():
    settings = Jem().changed(RECIPES["dat"] | SMALL | {"sgld.steps": 4})
    method = Trainer(settings.changed({"accumulate": 2}), digits(), device=CPU).method
    method.load(Trainer(settings, digits(), device=CPU).state())
    method.curriculum.skip_to_mean(9000)
    assert method.curriculum.steps == np.mean([0, 1, 2, 3, 4, 4, 4, 4, 4, 4])


def test_frozen_stages_keep_their_statistics_while_the_sampler_has_batch_norm_train():
    method = Trainer(Jem().changed(RECIPES["jem++"] | SMALL | GENTLE), digits(), device=CPU).method
    method.net.fixed_layers += batch_norms(method.net)[:1]
    method._sample_with(method.execute)
    first, *others = (layer.training for layer in batch_norms(method.sampling_net))
    assert (first, set(others)) == (False, {True})


def test_the_density_learns_from_unlabelled_images_and_the_cross_entropy_does_not():
    data = digits()
    white = replace(data.train, pixels=np.full(data.train.pixels.shape, 255, np.uint8))
    trainer = Trainer(Jem().changed(SMALL | {"density_batch": 64}), replace(data, unlabelled=white), device=CPU)
    trainer.stretch(trainer.batches())
    is_white = lambda images: (images.mean(dim=(1, 2, 3)) > 0.9).float().mean()  # noqa: E731
    assert 0.3 < is_white(trainer.method.density_images) < 0.7
    assert is_white(trainer.method.images) == 0


def test_a_pretrained_network_that_trains_takes_short_steps_and_keeps_its_batch_norm():
    networks = (
        Network(),
        Network(name="a/b", frozen=True),
        Network(name="a/b"),
        Network(name="resnet18", pretrained=True),
    )
    assert [Jem(network=network).sgld.step_size for network in networks] == [2, 2, 0.25, 0.25]
    assert [Jem(network=network).batch_norm_mode for network in networks] == ["together", *["fixed"] * 3]

    trainer = Trainer(Jem().changed(SMALL | {"network.norm": "batch", "batch_norm": "fixed"}), digits(), device=CPU)
    before = deepcopy(dict(trainer.method.net.named_buffers()))
    trainer.advance()
    torch.testing.assert_close(dict(trainer.method.net.named_buffers()), before, rtol=0, atol=0)
