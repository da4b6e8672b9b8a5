"""A speed-up is used only if its step is right, and losing one does not lose the others."""

import numpy as np
import pytest
import torch

from tests.pretend_gpu import pretend_gpu
from tests.samples import CLASSIFIER, JEM, digits, picture
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.methods.base import Executor
from trainables.methods.jem.method import JemMethod
from trainables.training import fast_path
from trainables.training import trainer as trainer_module
from trainables.training.fast_path import SelfCheck
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


class Skipping(Executor):
    def __init__(self, skipped):
        self.skipped = skipped

    def __call__(self, part):
        if part.__name__ != self.skipped:
            part()


class FrozenRate(Executor):
    """Keeps the learning rate that it was prepared with."""

    def prepare(self, step):
        step()

    def __call__(self, part):
        if part.__name__ == "_update":
            rates = [group["lr"] for group in part.__self__.optimizer.param_groups]
            torch._foreach_copy_(rates, vars(self).setdefault("rates", [rate.clone() for rate in rates]))
        part()


class Uncapturable(Executor):
    def __call__(self, part):
        raise RuntimeError("operation not permitted when stream is capturing\nand more")


@pytest.mark.parametrize(
    ("fast", "why"),
    [
        (Executor(half=True), None),
        (Skipping("_move"), "its step never updates the sampler"),
        (Skipping("_clear"), "its gradients differ"),
        (Skipping("_update"), "its step never updates the model"),
        (FrozenRate(), "its updates of the weights differ from the eager step's by 90%"),
        (Uncapturable(), "it failed: operation not permitted when stream is capturing"),
    ],
    ids=["right", "no sampling", "old gradients", "no update", "frozen rate", "error"],
)
def test_an_executor_is_adopted_only_if_its_step_agrees_with_the_eager_one(fast, why):
    trainer = Trainer(JEM.changed({"fast": False, "sgld.step_size": 100.0}), digits(), device=CPU)
    method = trainer.method
    before = {name: tensor.clone() for name, tensor in method.state().items()}
    problem = SelfCheck(method, *trainer.feed.any_batch(trainer.method)).adopt(fast)
    assert (problem and problem[: len(why or "")]) == why
    assert (method.execute is fast) == (why is None)
    torch.testing.assert_close(method.state(), before, rtol=0, atol=0)


def test_a_missing_update_is_found_although_batch_norm_changes_the_model():
    settings = CLASSIFIER.changed({"network.norm": "batch", "optimizer": "sgd"})
    trainer = Trainer(settings, digits(), device=CPU)
    assert "updates of the weights" in SelfCheck(trainer.method, *trainer.feed.any_batch(trainer.method)).adopt(
        Skipping("_update")
    )


def test_a_head_that_starts_at_zero_does_not_blind_the_check():
    trainer = Trainer(JEM.changed({"fast": False}), digits(), device=CPU)
    method = trainer.method
    torch.nn.init.zeros_(method.net.head.weight)
    SelfCheck(method, *trainer.feed.any_batch(trainer.method))
    assert method.sampler.slope_for_guard.any()
    assert not method.net.head.weight.any()


def test_a_sampler_that_cannot_have_bfloat16_keeps_its_graphs(monkeypatch, caplog):
    def coarsely(method):
        for weight in method.sampling_net.parameters():
            weight.mul_(2)

    monkeypatch.setattr(JemMethod, "_copy_weights", coarsely)
    with pretend_gpu() as device:
        path = Trainer(JEM, digits(), device=device).fast_path
    assert path.used == ["CUDA graphs"]
    assert path.fallbacks == caplog.messages
    assert [line.startswith("Running without bfloat16 (its") for line in path.fallbacks] == [True]


@pytest.mark.parametrize(
    ("missing", "used", "fallback"),
    [
        ("bfloat16", ["compiling", "CUDA graphs"], "Running without bfloat16 (this GPU has none)."),
        ("compiler", ["bfloat16", "CUDA graphs"], "Running without compiling (it failed: no compiler)."),
        ("memory", ["bfloat16", "compiling"], "Running without CUDA graphs (it failed: CUDA out of memory)."),
    ],
)
def test_it_falls_back_one_thing_at_a_time(missing, used, fallback, monkeypatch):
    def compile_(function, **_):
        if missing == "compiler":
            raise RuntimeError("no compiler")
        return function

    def validate(*_):
        if missing == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(fast_path, "repays_compiling", lambda *_: True)
    monkeypatch.setattr(torch, "compile", compile_)
    monkeypatch.setattr(trainer_module, "predict", validate)
    with pretend_gpu() as device, monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: missing != "bfloat16")
        trainer = Trainer(JEM, digits(), device=device)
    assert (trainer.fast_path.used, trainer.fast_path.fallbacks) == (used, [fallback])
    executor = trainer.method.execute
    assert (executor.half, executor.compiled) == ("bfloat16" in used, "compiling" in used)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["resnet18", "densenet121"])
def test_a_healthy_deep_classifier_keeps_the_whole_fast_path(network):
    """Its first gradients in bfloat16 differ from those in float32 by more than the tolerance."""
    images = ImageSet.of(np.stack([picture(seed, 64)[None] for seed in range(16)]), np.arange(16) % 2)
    data = TrainingData(("a", "b"), images, Split(images))
    with pretend_gpu() as device:
        trainer = Trainer(CLASSIFIER.changed({"network.name": network}), data, device=device)
    assert (trainer.fast_path.used, trainer.fast_path.fallbacks) == (["bfloat16", "CUDA graphs"], [])
