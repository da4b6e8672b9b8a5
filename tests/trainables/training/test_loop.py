"""A user's whole loop, as real scripts write one."""

import random
import sys
import threading
from dataclasses import replace
from itertools import count
from types import ModuleType

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from tests.manual import examples_in
from tests.pretend_gpu import pretend_gpu
from tests.samples import digits
from trainables.data.dataset import Split
from trainables.errors import InputError
from trainables.evaluation.forward import predict, representations
from trainables.settings import Guard, Loop, Remedy
from trainables.training import timing
from trainables.training.loop import call
from trainables.training.loop.trainer import LoopTrainer
from trainables.training.progress import Epoch, Restart

CPU = torch.device("cpu")
LOOP = Loop(model="script:build", loop="script:train", epochs=3, options={"lr": 0.01, "steps": 5}, scores=())


def few():
    return replace(digits(), train=digits().train.some(96), val=Split(digits().val.images))


def build(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, classes))


def descend(model, optimizer, images, labels):
    loss = F.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


@pytest.fixture
def trainer_of(monkeypatch):
    """A loop pauses wherever it can, so that every test meets a pause in the middle of an epoch."""

    def trainer_of(train, build=build, settings=LOOP, data=None, **options):
        script = ModuleType("script")
        script.build, script.train = build, train
        monkeypatch.setitem(sys.modules, "script", script)
        return LoopTrainer(settings, data or few(), **{"device": CPU} | options)

    monkeypatch.setattr(call, "TURN", 0)
    return trainer_of


def assert_resumes_exactly(make):
    """It is stopped in the middle of its second epoch."""
    unbroken, broken, looks = make(), make(), count()
    list(unbroken.run())
    list(broken.run(lambda: bool(broken.progress.epochs) and next(looks) == 3))
    assert (len(broken.progress.epochs), broken.call.turns.ended) == (1, True)
    resumed = make(checkpoint=broken.checkpointer.load(broken.saved))
    list(resumed.run())
    assert [epoch.metrics for epoch in resumed.progress.epochs] == [epoch.metrics for epoch in unbroken.progress.epochs]
    torch.testing.assert_close(resumed.net.state_dict(), unbroken.net.state_dict(), rtol=0, atol=0)
    return resumed


def careful(model, trial):
    optimizer, counts, noise = torch.optim.Adam(model.parameters(), trial.options["lr"]), {"steps": 0}, torch.zeros(1)
    trial.keep(optimizer=optimizer, counts=counts, noise=noise)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
    trial.keep(scheduler=scheduler, scaler=torch.amp.GradScaler("cpu"))
    for _ in trial.epochs():
        for images, labels in DataLoader(trial.dataset, 16, shuffle=True):
            noise = torch.cat([noise, torch.tensor([random.random() * np.random.rand()])])
            counts["steps"] += 1
            trial.log(loss=descend(model, optimizer, images + noise.mean(), labels))
            trial.log(steps=counts["steps"], **{"odd": 3} if counts["steps"] % 2 else {})
            scheduler.step()


def careless(model, trial):
    """It keeps and logs nothing, initialises the weights, swallows errors, and is left in evaluation mode."""
    nn.init.normal_(model[1].weight, std=0.1)
    optimizer, generator = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), np.random.default_rng(0)
    scheduler, mean, mixer = torch.optim.lr_scheduler.StepLR(optimizer, 1), torch.zeros(1, 8, 8), nn.BatchNorm2d(1)
    constant = torch.ones(10_000)
    loader = DataLoader(trial.dataset, 16, shuffle=True, generator=torch.Generator().manual_seed(0))
    for epoch in trial.epochs():
        try:
            for images, labels in loader:
                mean.lerp_(mixer(images).detach().mean(dim=0) + mixer.running_mean, constant[0] / 2)
                descend(model, optimizer, images * generator.random() - mean, labels)
        except Exception:
            continue
        scheduler.step()
        if epoch == 0:
            model.eval()[1].requires_grad_(False)


def with_workers(model, trial):
    loader = DataLoader(trial.dataset, 16, shuffle=True, num_workers=1, persistent_workers=True)
    optimizer = None
    for _ in trial.epochs():
        if optimizer is None:
            trial.keep(optimizer=(optimizer := torch.optim.Adam(model.parameters())))
        for images, labels in loader:
            trial.log(loss=descend(model, optimizer, images, labels).item())


@pytest.mark.parametrize("train", [careful, careless, pytest.param(with_workers, marks=pytest.mark.slow)])
def test_a_resumed_loop_equals_an_unbroken_one(trainer_of, train):
    resumed = assert_resumes_exactly(lambda **options: trainer_of(train, **options))
    if train is careful:
        assert [resumed.progress.epochs[2].metrics[f"train/{name}"] for name in ("steps", "odd")] == [15.5, 3]
    if train is careless:
        assert [name in resumed.state() for name in ("own.(mean)", "own.(constant)")] == [True, False]


@pytest.mark.slow
def test_so_does_the_manuals_lightning_module(tmp_path, monkeypatch):
    monkeypatch.setattr(call, "TURN", 0)
    settings = replace(LOOP, model="lit:Classifier", loop="lit:train")
    with examples_in(tmp_path):
        resumed = assert_resumes_exactly(lambda **options: LoopTrainer(settings, digits(), device=CPU, **options))
    assert (resumed.net.body.current_epoch, resumed.net.body.global_step) == (3, 18)
    assert {"train/loss", "train/accuracy"} <= resumed.best.metrics.keys()


TROUBLES = {
    "a loss that is not finite": lambda step: {"loss": float("nan")},
    "a loss that falls without end": lambda step: {"loss": -(10.0**step)},
    "a gap that runs away": lambda step: {"gap": torch.tensor(500.0)},
    "a script that gives up": lambda step: {"loss": float("inf")} if step == 0 else 1 / 0,
}


@pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)
def test_trouble_is_rolled_back_and_the_loop_is_called_with_the_remedy(trainer_of, trouble):
    calls = []

    def train(model, trial):
        optimizer, done = torch.optim.Adam(model.parameters(), trial.options["lr"]), torch.zeros(())
        trial.keep(optimizer=optimizer, done=done)
        for epoch in trial.epochs():
            calls.append((epoch, int(done), optimizer.param_groups[0]["lr"], trial.options["steps"]))
            for step in range(8):
                gap = 40.0 if epoch or step else 0.0  # large, but steady
                calm = {"loss": 1 - gap, "gap": gap, "other": np.nan}
                trial.log(**trouble(step) if epoch == 2 and trial.options["steps"] == 5 else calm)
            done += 1

    ladder = (Remedy(scale={"lr": 0.5, "steps": 1.5}),)
    events = list(trainer_of(train, settings=replace(LOOP, guard=Guard(ladder=ladder))).run())
    assert [type(event) for event in events] == [Epoch, Epoch, Restart, Epoch, Epoch]
    assert calls[2:] == [(2, 2, 0.01, 5), (1, 1, 0.005, 8), (2, 2, 0.005, 8)]


def test_with_no_ladder_the_rate_is_halved_until_the_trial_is_given_up(trainer_of):
    def train(model, trial):
        rates.append(trial.options["lr"])
        for _ in trial.epochs():
            nn.init.constant_(model[4].bias, float("nan"))

    rates, threads = [], threading.active_count()
    trainer = trainer_of(train, settings=replace(LOOP, options={"lr": 1}))
    list(trainer.run())
    assert (rates, trainer.progress.outcome, threading.active_count()) == ([1, 0.5, 0.25, 0.125], "diverged", threads)


@pytest.mark.parametrize(("trains_first", "epochs"), [(True, 2), (False, 1)])
def test_a_break_finishes_the_trial(trainer_of, trains_first, epochs):
    def train(model, trial):
        for epoch in trial.epochs():
            if trains_first or epoch == 0:
                trial.log(loss=1)
            if epoch == 1:
                break

    trainer = trainer_of(train)
    list(trainer.run())
    progress = trainer.checkpointer.load(trainer.saved)[1]
    assert (progress.outcome, len(progress.epochs)) == ("finished", epochs)


def test_what_follows_the_last_epoch_runs_and_cannot_fail_the_trial(trainer_of, caplog):
    def train(model, trial):
        list(trial.epochs())
        raise ValueError("no folder to save to")

    assert len(list(trainer_of(train).run())) == 3
    assert "no folder to save to" in caplog.text


MISTAKES = {
    "has ended without": lambda model, trial: None,
    "only once": lambda model, trial: [trial.epochs(), trial.epochs()],
    "step in place, since it is a plain int": lambda model, trial: trial.keep(step=0),
    "lock is a lock": lambda model, trial: trial.keep(lock=threading.Lock()),
    "keeps late too late": lambda model, trial: [trial.keep(late=[]) for epoch in trial.epochs() if epoch],
    "phase is a str": lambda model, trial: trial.log(phase="warm"),
    "200 curves": lambda model, trial: [trial.log(**{f"loss{n}": 1}) for _ in trial.epochs() for n in range(201)],
    r"layers \(5.bias": lambda model, trial: [model.append(nn.Linear(3, 3)) for _ in trial.epochs()],
    "takes the model and the trial": lambda model: None,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(trainer_of, words):
    with pytest.raises(InputError, match=words):
        list(trainer_of(MISTAKES[words]).run())


def test_logging_does_not_wait_for_a_gpu():
    with pretend_gpu() as device:
        logged = call.LoopCall(LOOP, nn.Identity(), device, 0, {}, 0)
        logged.prepare(list)
        losses = torch.ones(3, device=device, requires_grad=True) * 2
        torch.cuda.set_sync_debug_mode("error")
        logged.log({"loss": losses})
        torch.cuda.set_sync_debug_mode("default")
        assert (float(logged.rows[0]["loss"]), logged.rows[0]["loss"].requires_grad) == (2, False)


class Awkward(nn.Module):
    """Its head is not its last layer, it ties weights, and it views its maps."""

    def __init__(self, shape, classes, steps):
        super().__init__()
        self.head, self.conv, self.unused = nn.Linear(steps * 36, classes), nn.Conv2d(1, steps, 3), nn.Linear(2, 2)
        self.tied = self.conv

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1))


def test_detectors_read_what_the_head_of_any_module_reads(trainer_of):
    trainer = trainer_of(lambda model, trial: list(trial.epochs()), Awkward, replace(LOOP, epochs=1))
    list(trainer.run())
    features = representations(LOOP, trainer.net, few().train).features
    images = torch.from_numpy(few().train.take(slice(None))) / 127.5 - 1
    torch.testing.assert_close(torch.from_numpy(features), trainer.net.body.conv(images).flatten(1))


def test_several_findings_take_one_logit_each(trainer_of):
    def train(model, trial):
        for _ in trial.epochs():
            images, labels = trial.dataset[:]
            trial.log(loss=F.binary_cross_entropy_with_logits(model(images), labels))

    train_set, val = (replace(one, labels=np.eye(3, dtype=int)[one.labels]) for one in (few().train, few().val.images))
    trainer = trainer_of(train, data=replace(few(), train=train_set, val=Split(val)))
    next(trainer.run())
    found = np.exp(predict(LOOP, trainer.net, val).log_probabilities[..., 1])
    expected = trainer.net.body(torch.from_numpy(val.take(slice(None))) / 127.5 - 1).sigmoid()
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-5)


@pytest.mark.parametrize(("steps", "expected"), [(lambda images: images // 8, 46), (lambda images: 30, 30)])
def test_an_epoch_is_estimated_from_some_of_the_images(trainer_of, monkeypatch, steps, expected):
    def train(model, trial):
        sizes.append(len(trial.dataset))
        for _ in trial.epochs():
            for _ in range(steps(len(trial.dataset))):
                trial.log(loss=1)

    sizes = []
    trainer_of(train)
    monkeypatch.setattr(timing, "SECONDS", 0)
    assert (timing.timed(LOOP, digits(), CPU).steps, sizes) == (pytest.approx(expected, abs=1), [128, 256])
