import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.samples import CLASSIFIER, JEM, digits
from trainables.data.augmentation import augmented
from trainables.methods.base import Executor
from trainables.settings import Augment
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


def method_and_batch(settings, device=CPU):
    trainer = Trainer(settings.changed({"fast": False}), digits(), device=device)
    return trainer.method, next(trainer.feed.loader.batches(np.arange(0, 320, 20)[None]))


@pytest.mark.parametrize(("energy", "slope"), [(0.0, 0.0), (0.1, 0.0), (0.0, 20.0)])
def test_the_jem_loss_is_the_papers(energy, slope):
    method, (images, labels) = method_and_batch(
        JEM.changed({"energy_penalty": energy, "slope_penalty": slope, "sgld.step_size": 2.0})
    )
    method.step(images, labels, 0.05)  # so that the gap is far from 0, and its sign matters
    both = torch.cat([images, method.sampler.chains]).requires_grad_()
    logits = method.net(both).logits
    f = logits.logsumexp(dim=1)
    expected = F.cross_entropy(logits[:16], labels) - f[:16].mean() + f[16:].mean()
    expected = expected + energy * ((f[:16] ** 2).mean() + (f[16:] ** 2).mean())
    expected = expected + slope * 2.0 * (torch.autograd.grad(f.sum(), both)[0] ** 2).sum(dim=(1, 2, 3)).mean()
    assert abs(f[:16].mean() - f[16:].mean()) > 0.01
    torch.testing.assert_close(method.loss(images)[0], expected)


@pytest.mark.slow
def test_a_jem_turns_noise_into_digits_and_finds_noise_unlikely():
    """Fails if the sign of the generative loss or of the SGLD step is flipped."""
    settings = JEM.changed({"epochs": 8, "lr": 3e-3, "slope_penalty": 1.0, "sgld.steps": 10})
    trainer = Trainer(settings, digits(), device=CPU)
    epochs = list(trainer.run())
    assert not trainer.progress.restarts
    assert epochs[0].metrics["sampler/distance"] > 2.5
    assert epochs[-1].metrics["sampler/distance"] < 1.8
    net, data = trainer.method.net, next(trainer.feed.loader.batches(np.arange(64)[None]))[0]
    assert net(data).logp.min() > net(2 * torch.rand_like(data) - 1).logp.median()


def test_the_energy_head_is_apart_from_the_logits():
    method, (images, labels) = method_and_batch(JEM.changed({"energy_head": True}))
    before = method.net.energy_head.weight.clone()
    method.step(images, labels, 1e-3)
    logits, logp = method.net(images)
    assert not torch.allclose(logp, logits.logsumexp(dim=1))
    assert not torch.equal(before, method.net.energy_head.weight)


def test_sampling_and_predicting_leave_batch_norm_alone():
    method, (images, labels) = method_and_batch(JEM.changed({"network.name": "wrn", "network.norm": "batch"}))
    method.step(images, labels, 1e-3)
    method.predict(method.settings, method.net.eval(), images)
    assert {int(value) for key, value in method.state().items() if key.endswith("num_batches_tracked")} == {1}


def test_every_score_is_as_defined():
    method, (images, _) = method_and_batch(CLASSIFIER)
    _, scores = method.predict(method.settings, method.net, images)
    logits = method.net(images.requires_grad_()).logits.double()
    slope = torch.autograd.grad(logits.logsumexp(dim=1).sum(), images)[0]
    expected = {
        "msp": logits.softmax(dim=1).max(dim=1).values,
        "logpx": logits.logsumexp(dim=1),
        "mass": -slope.flatten(1).norm(dim=1).double(),
        "entropy": -torch.distributions.Categorical(logits=logits).entropy(),
    }
    torch.testing.assert_close(scores, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_class_weights_make_each_class_count_alike(loss):
    data = digits()
    rare = data.train.subset((data.train.labels > 0) | (np.arange(len(data.train)) % 10 == 0))
    settings = CLASSIFIER.changed({"balance": "weights", "loss": loss, "fast": False})
    method = Trainer(settings, type(data)(data.classes, rare, data.val), device=CPU).method
    labels = torch.tensor(rare.labels, dtype=torch.long)
    logits = torch.tensor([-2.0, 1.0, 2.0]).expand(len(labels), 3)  # worst for the rare class
    if loss == "cross_entropy":
        of_each_class = -logits[0].log_softmax(dim=0)
    else:
        of_each_class = (logits[0].softmax(dim=0) - torch.eye(3)).square().mean(dim=1)
    assert of_each_class.mean() > 1.2 * of_each_class[labels].mean()
    torch.testing.assert_close(method.classification(logits, labels)[0], of_each_class.mean())


def test_flips_and_rotations_differ_from_image_to_image():
    torch.manual_seed(0)
    ramp = torch.linspace(-1, 1, 33).expand(200, 1, 33, 33)
    assert 70 < (augmented(ramp, Augment(flip=True), 0)[:, 0, 0, 0] == 1).sum() < 130
    turned = augmented(ramp, Augment(rotate=7.0), 0)[:, 0]
    degrees = torch.atan2(turned[:, 20, 16], turned[:, 16, 20]).rad2deg()
    assert -7.01 < degrees.min() < -6 < 6 < degrees.max() < 7.01


def test_the_bfloat16_copy_follows_the_weights():
    method, batch = method_and_batch(JEM)
    method.use(Executor(half=True))
    method.step(*batch, 0.1)
    expected = method.net.head.weight.bfloat16()
    method.step(*batch, 0.1)
    assert torch.equal(method.sampling_net.head.weight, expected)
    assert method.sampler.chains.dtype == torch.float32


@pytest.mark.parametrize("start", ["uniform", "gaussian", "classes"])
def test_a_step_never_reads_a_value_on_the_host(start):
    """Such a read waits for the device, and cannot be captured in a graph."""
    changes = {
        "slope_penalty": 1.0,
        "sgld.start": start,
        "average": 0.9,
        "loss": "squared_error",
        "augment": Augment(flip=True, rotate=5.0),
    }
    method, batch = method_and_batch(JEM.changed(changes))
    method.optimizer.step = lambda: None  # on a CPU alone, it reads the learning rate
    seen = set()

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.overloadpacket.__name__)
            return function(*args, **(kwargs or {}))

    with Spy():
        method.step(*batch, 1e-3)
    assert "convolution_backward" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


@pytest.mark.parametrize(
    ("modules", "banned"),
    [
        (
            "trainables.training.trainer, trainables.inference.model",
            "ray optuna mlflow boto3 orchestrator search_spaces",
        ),
        ("trainables.training.trainer", "pydantic pandas safetensors PIL scipy sklearn"),
        ("search_spaces.loading", "torch pandas orchestrator"),
        (
            "orchestrator.cli, orchestrator.search.summary, orchestrator.export.pull",
            "torch ray optuna mlflow boto3 pandas",
        ),
    ],
)
def test_imports_go_one_way_and_stay_light(modules, banned):
    code = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(banned.split()) & set(imported)
