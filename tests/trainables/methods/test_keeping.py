import random
from collections import Counter, deque
from copy import deepcopy
from itertools import count
from threading import Lock

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from tests.pretend_gpu import pretend_gpu
from tests.samples import digits
from trainables.errors import InputError
from trainables.methods import registry
from trainables.methods.gradient import GradientMethod
from trainables.methods.keeping.keeper import Keeper
from trainables.settings import Guard, Network, OwnMethod, Remedy
from trainables.training.checkpointer import for_safetensors
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
OWN = OwnMethod(method="mine:Mine", network=Network(name="mlp", layers=1), epochs=2, epoch_steps=12, scores=())


class Hoarder(GradientMethod):
    """Every kind of state has a say in its loss."""

    def __init__(self, settings, net, train):
        super().__init__(settings, net, train)
        self.updates, self.rate, self.recent = 0, settings.lr, deque(maxlen=3)
        self.mean = self.other = torch.zeros(3, device=self.device)
        self.random = np.random.default_rng(0)
        self.critic = self.teacher = None
        self.optimizer = torch.optim.RMSprop(self.weights, self.lr)

    def loss(self, images):
        logits = self.net(images).logits
        loss, signals = self.classification(logits, self.labels)
        if self.updates == 0:
            self.critic = nn.Conv2d(1, 2, 3).to(memory_format=torch.channels_last)
            self.critics = torch.optim.Adam(self.critic.parameters(), self.rate, fused=True)
        if self.updates >= 5 and self.teacher is None:
            self.teacher = deepcopy(self.net)
        self.critics.zero_grad()
        (criticism := self.critic(images).square().mean()).backward()
        self.critics.step()
        self.updates += 1
        self.mean = 0.9 * self.mean + 0.1 * logits.detach().mean(dim=0)
        self.recent.append(self.random.random() + np.random.rand() * random.random())
        loss = loss * (criticism.item() + sum(self.recent)) + (logits - self.mean + self.other).square().mean()
        if self.teacher:
            signals["taught"] = torch.tensor(2.0)
            loss = loss + (logits - self.teacher(images).logits.detach()).square().mean()
        return loss, signals | {"updates": torch.tensor(float(self.updates))}


@pytest.fixture
def use(monkeypatch):
    return lambda kind: monkeypatch.setitem(registry._METHODS, OWN.method, kind)


def test_a_methods_own_state_is_resumed_and_its_signals_are_curves(use):
    use(Hoarder)
    unbroken, broken, looks = Trainer(OWN, digits(), device=CPU), Trainer(OWN, digits(), device=CPU), count()
    first, second = unbroken.run()
    list(broken.run(lambda: next(looks) == 1))
    resumed = Trainer(OWN, digits(), device=CPU, checkpoint=broken.checkpointer.load(10))
    assert [epoch.metrics for epoch in resumed.run()] == [first.metrics, second.metrics]
    torch.testing.assert_close(resumed.state(), unbroken.state(), rtol=0, atol=0)
    assert [first.metrics[f"train/{name}"] for name in ("updates", "taught")] == [6.5, 2]
    assert first.metrics["train/loss"] == first.metrics["train/cross_entropy"]


def test_it_is_rolled_back_and_follows_the_remedy(use):
    use(Hoarder)
    trainer = Trainer(OWN.changed({"epoch_steps": 80, "guard": Guard(ladder=(Remedy(lr_factor=0.5),))}), digits())
    next(trainer.run())
    trainer.method.mean.fill_(float("nan"))
    restart, method = next(trainer.run()), trainer.method
    assert method.updates == restart.back_to == 50
    assert method.mean.isfinite().all()
    assert method.rate == method.critics.param_groups[0]["lr"] == OWN.lr / 2


def test_state_that_cannot_be_saved_is_an_error_at_the_first_checkpoint(use):
    class Locking(Hoarder):
        def loss(self, images):
            self.helpers = {"lock": Lock()}
            return super().loss(images)

    use(Locking)
    with pytest.raises(InputError, match=r"self\.helpers\.lock is a lock, which a checkpoint cannot hold"):
        next(Trainer(OWN, digits(), device=CPU).run())


@pytest.mark.parametrize("change", ["in place", "counted", "bound anew"])
def test_graphs_are_given_up_where_they_would_freeze_a_methods_own_state(use, change):
    class Captured(GradientMethod):
        capturable = True

        def __init__(self, settings, net, train):
            super().__init__(settings, net, train)
            self.total = 0 if change == "counted" else torch.zeros((), device=self.device)

        def loss(self, images):
            if change == "bound anew":
                self.total = self.total + 1
            else:
                self.total += 1
            return self.classification(self.net(images).logits, self.labels)

    use(Captured)
    with pretend_gpu() as device:
        trainer = Trainer(OWN, digits(), device=device)
        trainer.advance()
        assert (float(trainer.method.total), "CUDA graphs" in trainer.fast_path.used) == (10, change == "in place")


def restored(make, train, first, then):
    """What `make(then)` gives, with the state of a trained `make(first)`; and that one."""
    old, new, keepers = make(first), make(then), [Keeper(setting, CPU) for setting in (first, then)]
    keepers[0].note(old)
    train(old)
    keepers[1].note(new)
    keepers[1].restore(new, deepcopy(for_safetensors(keepers[0].pack(old))))
    return new, old


SCHEDULES = {
    "steps": lambda optimizer, lr: lr_scheduler.MultiStepLR(optimizer, [1, 4]),
    "cosine": lambda optimizer, lr: lr_scheduler.CosineAnnealingLR(optimizer, 9),
    "warm-up": lambda optimizer, lr: lr_scheduler.LambdaLR(optimizer, lambda step: step / 9),
    "cycle": lambda optimizer, lr: lr_scheduler.OneCycleLR(optimizer, lr, 9),
    "sequence": lambda optimizer, lr: lr_scheduler.SequentialLR(
        optimizer, [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, 9)], [4]
    ),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_a_restored_optimiser_keeps_its_place_in_the_schedule_at_the_new_rate(schedule):
    def make(lr):
        optimizer = torch.optim.Adam([nn.Parameter(torch.ones(2))], lr)
        return {"optimizer": optimizer, "scheduler": schedule(optimizer, lr)}

    def rates(things):
        for _ in range(3):
            yield things["optimizer"].param_groups[0]["lr"]
            things["optimizer"].step()
            things["scheduler"].step()

    new, old = restored(make, lambda things: list(rates(things)), 0.1, 0.05)
    assert list(rates(new)) == pytest.approx([rate / 2 for rate in rates(old)])


def test_generators_arrays_and_plain_objects_are_restored_in_place():
    class Queue:
        def __init__(self):
            self.items, self.seen, self.me = [], Counter(), self

    def make(_):
        generators = [torch.Generator(), np.random.default_rng(), np.random.RandomState(), random.Random()]
        return {"generators": generators, "queue": Queue(), "array": np.zeros(2), "grown": torch.zeros(1)}

    def draw(things):
        first, *others = things["generators"]
        return [float(torch.rand((), generator=first)), *(one.random() for one in others)]

    def train(things):
        things["queue"].items.append((torch.tensor(draw(things)), np.float32(2)))
        things["queue"].seen[1, "a"] += 1
        things["array"] += 3
        things["grown"] = torch.ones(4)

    new, old = restored(make, train, "one setting", "another")
    assert draw(new) == draw(old)
    torch.testing.assert_close(new["queue"].items[0][0], old["queue"].items[0][0])
    assert (new["queue"].seen, new["array"].tolist(), new["grown"].tolist()) == ({(1, "a"): 1}, [3, 3], [1] * 4)
