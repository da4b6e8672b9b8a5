"""The fast path and the recipes' parts compute what the plain ones do."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain_jem import PlainJem
from tests.samples import CLASSIFIER, JEM, digits
from trainables.data.batches import scaled
from trainables.methods.base import Executor
from trainables.methods.jem.starts import new_start, stored_start
from trainables.networks import Net
from trainables.settings import Augment, Ensemble, Jem, Network, Remedy, cost
from trainables.tasks import SingleLabel
from trainables.training import trainer as trainer_module
from trainables.training.fast_path import FastPath, SelfCheck
from trainables.training.progress import Restart
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
NOISELESS = JEM.changed(
    {"sgld.noise": 0.0, "input_noise": 0.0, "lr": 3e-3, "guard.ladder": (Remedy(lr_factor=0.5, steps_factor=2),)}
)


def assert_near(found, expected, tolerance):
    assert (found - expected).norm() <= tolerance * expected.norm()


def assert_step_is_the_plain_one(trainer, tolerance):
    """With no noise, and from the same chains, the two need no common random numbers."""
    method, (images, labels) = trainer.method, trainer.feed.any_batch(trainer.method)
    plain = PlainJem(trainer.settings, deepcopy(method.net), (1, 8, 8))
    method.replay.images.copy_(method.replay.images[0].clone())
    start, method.replay.start = method.replay.images[:8].clone(), lambda count: start
    method.step(images, labels, trainer.settings.lr)
    (loss := plain.loss(images, labels, samples := plain.move(start))).backward()
    signals = dict(zip(method.signal_names, method.signals, strict=True))
    assert_near(method.sampler.chains - start, samples - start, tolerance)
    assert_near(signals["cross_entropy"] - signals["logp_data"] + signals["logp_samples"], loss, tolerance)
    assert_near(
        method.step_results()["gradients"], torch.cat([w.grad.flatten() for w in plain.net.parameters()]), tolerance
    )


@pytest.mark.parametrize(
    ("executor", "tolerance"),
    [
        (Executor, 1e-4),
        (lambda: Executor(half=True), 0.1),
        pytest.param(lambda: Executor(compiled=True), 1e-3, marks=pytest.mark.slow),
    ],
    ids=["eager", "bfloat16", "compiled"],
)
def test_samples_loss_and_gradients_are_the_plain_loops_before_and_after_a_rollback(executor, tolerance, monkeypatch):
    def speed_up(method, images, labels, *_):
        assert SelfCheck(method, images, labels).adopt(executor()) is None
        return FastPath()

    monkeypatch.setattr(trainer_module, "speed_up", speed_up)
    trainer = Trainer(NOISELESS.changed({"sgld.fresh": 0.0}), digits(), device=CPU)
    assert trainer.method.execute.half == executor().half
    assert trainer.method.execute.compiled == executor().compiled
    trainer.advance()
    assert_step_is_the_plain_one(trainer, tolerance)
    trainer.method.net.head.bias.data.fill_(float("nan"))
    assert isinstance(trainer.advance(), Restart)
    trainer.advance()
    assert (float(trainer.method.lr), trainer.method.settings.sgld.steps) == (pytest.approx(1.5e-3), 6)
    assert_step_is_the_plain_one(trainer, tolerance)


@pytest.mark.slow
def test_a_missing_compiler_falls_back_with_one_line(monkeypatch, tmp_path):
    from torch._inductor import config as inductor

    torch._dynamo.reset()
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    trainer = Trainer(JEM.changed({"network.width": 2}), digits(), device=CPU)
    with inductor.patch({"cpp.cxx": ("no-such-compiler",)}):
        problem = SelfCheck(trainer.method, *trainer.feed.any_batch(trainer.method)).adopt(Executor(compiled=True))
    assert problem.startswith("it failed")
    assert "\n" not in problem
    assert list(trainer.run())


def test_a_worker_still_compiles_after_many_trials(monkeypatch):
    """torch gives up on a function, in silence, once it has compiled it for eight shapes."""
    compiled, compile_ = [], torch.compile

    def count(graph, inputs):
        compiled.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=count, **options))
    monkeypatch.setattr("torch._dynamo.config.recompile_limit", 1)
    for chains in (2, 3):
        trainer = Trainer(JEM.changed({"sgld.chains": chains}), digits(), device=CPU)
        trainer.method.use(Executor(compiled=True))
        trainer.method.step(*trainer.feed.any_batch(trainer.method), 0.0)
    assert len(compiled) == 2


@pytest.mark.parametrize(
    "network", [Network(), Network(name="wrn", depth=16, width=2), Network(name="mlp")], ids=lambda n: n.name
)
def test_the_cost_of_a_network_is_known_before_it_is_built(network):
    with FlopCounterMode(display=False) as counter:
        Net(network, (1, 28, 28), SingleLabel(2))(torch.zeros(1, 1, 28, 28))
    assert 0.5 < cost.multiply_adds(network, (1, 28, 28)) / (counter.get_total_flops() / 2) < 2


def test_small_trials_share_a_gpu_and_short_ones_are_not_compiled():
    small, large = (Jem(network=Network(name="wrn", depth=depth, width=width)) for depth, width in ((16, 2), (28, 10)))
    assert (cost.is_small(small, (1, 28, 28)), cost.is_small(large, (3, 32, 32))) == (True, False)
    assert [cost.repays_compiling(small.changed({"epochs": n}), (1, 28, 28), 4708) for n in (1, 200)] == [False, True]


def test_an_ensembles_members_count_towards_its_share_of_a_gpu():
    few, many = (Ensemble(network=Network(name="wrn", depth=16, width=2), members=members) for members in (2, 20))
    assert (cost.is_small(few, (1, 28, 28)), cost.is_small(many, (1, 28, 28))) == (True, False)


def test_accumulated_gradients_are_the_whole_batchs():
    whole, parts = (Trainer(CLASSIFIER.changed({"accumulate": n}), digits(), device=CPU) for n in (1, 4))
    whole.advance(), parts.advance()
    assert len(parts.method.images) == 4
    torch.testing.assert_close(parts.method.step_results(), whole.method.step_results(), atol=1e-5, rtol=1e-3)


def test_epochs_of_steps_only_cut_the_same_run_differently():
    by_pass, by_steps = (
        Trainer(CLASSIFIER.changed(c), digits(), device=CPU) for c in ({"epochs": 3}, {"epochs": 1, "epoch_steps": 69})
    )
    assert (len(list(by_pass.run())), len(list(by_steps.run()))) == (3, 1)
    torch.testing.assert_close(by_pass.method.state(), by_steps.method.state(), atol=0, rtol=0)


def test_the_model_is_the_moving_average_and_the_rate_follows_the_cosine():
    trainer = Trainer(CLASSIFIER.changed({"average": 0.5, "schedule": "cosine", "epochs": 2}), digits(), device=CPU)
    method, _ = trainer.method, next(trainer.run())
    assert float(method.lr) == pytest.approx(CLASSIFIER.lr * (1 + np.cos(np.pi * 22 / 46)) / 2)
    before = method.model.head.weight.clone()
    method.step(*trainer.feed.any_batch(trainer.method), 0.1)
    torch.testing.assert_close(method.state()["model.head.weight"], (before + method.net.head.weight) / 2)


def test_only_the_cross_entropy_sees_augmented_images_if_asked():
    trainer = Trainer(
        NOISELESS.changed({"augment": Augment(flip=True), "augment_density": False}), digits(), device=CPU
    )
    method, (images, labels) = trainer.method, trainer.feed.any_batch(trainer.method)
    method.step(images, labels, 0.01)
    _, signals = method.loss(images.flip(-1))
    torch.testing.assert_close(signals["logp_data"], method.net(images).logp.mean())
    torch.testing.assert_close(
        signals["cross_entropy"], torch.nn.functional.cross_entropy(method.net(images.flip(-1)).logits, labels)
    )


def test_chains_start_from_each_classs_gaussian_as_often_as_it_occurs():
    torch.manual_seed(0)
    train = digits().train
    train = train.subset((train.labels > 0) | (np.arange(len(train)) % 4 == 0))
    means = torch.stack([scaled(train.take(train.labels == label), CPU).mean(dim=0) for label in range(3)]).flatten(1)

    def shares(start):
        return torch.cdist(start(4000).flatten(1), means).argmin(dim=1).bincount(minlength=3).numpy() / 4000

    settings = JEM.changed({"sgld.start": "classes"})
    start = new_start(settings, train.shape, CPU)
    start.learn(train, digits().task)
    assert shares(start) == pytest.approx(np.bincount(train.labels) / len(train), abs=0.04)
    assert shares(stored_start(settings, start.state_dict(prefix="sampler.start."), train.shape, 2, CPU))[2] > 0.9


def test_a_long_epoch_is_saved_by_the_clock_unless_that_costs_too_much(monkeypatch):
    def saved_steps(cost_of_saving):
        clock, steps = [0.0], []
        monkeypatch.setattr("time.monotonic", lambda: clock[0])
        settings = CLASSIFIER.changed({"epochs": 1, "epoch_steps": 100, "guard.enabled": False, "network.name": "mlp"})
        trainer = Trainer(settings, digits(), device=CPU, save_every=600)
        trainer.checkpointer.save = lambda _, progress: (
            steps.append(progress.step),
            clock.append(clock.pop() + cost_of_saving),
        )
        while not trainer.progress.outcome:
            clock[0] += 300
            trainer.advance()
        return steps

    assert (saved_steps(1), saved_steps(60)) == ([20, 40, 60, 80, 100], [20, 60, 100])
