"""Several workers, on gloo, do what one process does."""

import math
import multiprocessing
import socket
import sys
from contextlib import contextmanager
from functools import cache

import pytest
import torch

from tests.samples import CLASSIFIER, EVERY_METHOD, JEM, digits
from trainables.errors import InputError
from trainables.methods.classifier import ClassifierMethod
from trainables.methods.jem.recipes import RECIPES
from trainables.methods.team import Team
from trainables.settings import Augment, Remedy
from trainables.training.base import Validation
from trainables.training.distributed import Meeting, collected, dealt, joined, of_all, use_interface_of
from trainables.training.fast_path import FastPath
from trainables.training.progress import Progress, Restart
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
LOOPBACK = "127.0.0.1"
BUSY = {"augment": Augment(flip=True, rotate=7.0, noise=0.1), "network.dropout": 0.2, "input_noise": 0.1}
STEPS = {name: settings.changed(BUSY) for name, settings in EVERY_METHOD.items() if name != "pbp"} | {
    "class weights in parts": CLASSIFIER.changed({"balance": "weights", "accumulate": 2}),
    "jem with batch norm": JEM.changed(BUSY | {"network.norm": "batch", "slope_penalty": 10.0, "sgld.buffer": 9}),
    "sada": JEM.changed(
        RECIPES["sada"] | BUSY | {"batch_size": 16, "density_batch": 8, "sgld.chains": 8, "sgld.buffer": 9}
    ),
    "dat": JEM.changed(RECIPES["dat"] | {"sgld.steps": 2, "sgld.rise_at": None, "adversarial.steps": 2}),
    "outliers": CLASSIFIER.changed({"outliers": 1.0, "density_batch": 8, "network.norm": "batch"}),
    "own sampler": JEM.changed({"sgld.sampler": "tests.own_parts:Momentum", "options": {"beta": 0.5}}),
    "own loss": JEM.changed({"generative_loss": "tests.own_parts:hinge", "options": {"margin": 0.0}}),
    "jem in parts": JEM.changed({"accumulate": 2, "energy_penalty": 0.1, "sgld.fresh": 0.5}),
}
CALM = JEM.changed({"epochs": 4, "epoch_steps": 5, "slope_penalty": 1.0, "sgld.buffer": 15})
LOOKED_UP = []


def unpickling_nothing(function, team, *arguments):
    """Every test of a team runs under this. Python reports each class or function that any unpickler looks up."""
    note_unpickling()
    LOOKED_UP.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.distributed.distributed_c10d._unpickler", lambda _: pytest.fail("torch unpickled"))
        result = function(team, *arguments)
    assert not LOOKED_UP
    return result


@cache
def note_unpickling():
    sys.addaudithook(lambda event, names: event == "pickle.find_class" and LOOKED_UP.append(names))


def serve(meeting, rank, orders):
    """A further worker, which runs each function that it is sent."""
    torch.set_num_threads(1)
    with joined(meeting, rank, CPU) as team:
        for function, arguments in iter(orders.get, None):
            unpickling_nothing(function, team, *arguments)


@contextmanager
def workers(size):
    """Runs a function on every worker, of which this process is the first, and returns its result there."""
    spawn, listener = multiprocessing.get_context("spawn"), socket.create_server((LOOPBACK, 0))
    meeting = Meeting(LOOPBACK, listener.getsockname()[1], size, timeout=120)
    queues = [spawn.SimpleQueue() for _ in range(1, size)]
    others = [spawn.Process(target=serve, args=(meeting, *given), daemon=True) for given in enumerate(queues, 1)]
    use_interface_of(LOOPBACK)
    for other in others:
        other.start()
    with joined(meeting, 0, CPU, listener) as team:

        def on_all(function, *arguments):
            for queue in queues:
                queue.put((function, arguments))
            return unpickling_nothing(function, team, *arguments)

        yield on_all
        for queue in queues:
            queue.put(None)
    for other in others:
        other.join()


@pytest.fixture(scope="module")
def on_two():
    with workers(2) as on_all:
        yield on_all


def one_step(team, settings):
    trainer = Trainer(settings.changed({"epoch_steps": 1, "lr": 1e-9}), digits(), device=CPU, team=team)
    trainer.stretch(trainer.batches())
    method = trainer.method
    state = {name: tensor for name, tensor in collected(team, method.state()).items() if "optimizer" not in name}
    return method.step_results()["gradients"], method.signals, state


def assert_step_is_one_processs(on_all, settings):
    (gradients, *rest), (expected, *expected_rest) = on_all(one_step, settings), one_step(Team(), settings)
    assert (gradients - expected).norm() < 1e-4 * expected.norm()
    torch.testing.assert_close(rest, expected_rest, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("settings", STEPS.values(), ids=STEPS)
def test_a_steps_gradients_signals_and_buffer_are_a_single_processs(on_two, settings):
    assert_step_is_one_processs(on_two, settings)


@pytest.mark.slow
def test_so_are_those_of_four_workers():
    with workers(4) as on_four:
        for name in ("jem with batch norm", "ensemble"):
            assert_step_is_one_processs(on_four, STEPS[name])


def epochs(team, count, checkpoint=None):
    """The checkpoint after some more epochs."""
    trainer = Trainer(CALM, digits(), device=CPU, team=team, checkpoint=checkpoint if team.first else None)
    for _ in range(count):
        trainer.advance()
    assert len(trainer.method.replay.images) == len(range(team.rank, 15, team.size))
    return trainer.checkpointer.load(trainer.progress.work)


def test_a_checkpoint_resumes_on_another_number_of_workers(on_two):
    state, progress = epochs(Team(), 1, on_two(epochs, 2, epochs(Team(), 1)))
    expected_state, expected = epochs(Team(), 4)
    assert (progress.outcome, progress.step) == ("finished", 20)
    torch.testing.assert_close(state, expected_state, rtol=1e-3, atol=1e-4)
    assert [epoch.metrics["val/loss"] for epoch in progress.epochs] == pytest.approx(
        [epoch.metrics["val/loss"] for epoch in expected.epochs], rel=1e-4
    )


def test_a_resumed_team_goes_on_bit_for_bit(on_two):
    torch.testing.assert_close(on_two(epochs, 1, on_two(epochs, 1))[0], on_two(epochs, 2)[0], rtol=0, atol=0)


class Centred(ClassifierMethod):
    """Its running mean is of one worker's rows."""

    mean = 0

    def loss(self, images):
        self.mean = 0.5 * (self.mean + images.mean(dim=0))
        return super().loss(images - self.mean)


def centred(team, checkpoint=None):
    settings = CLASSIFIER.changed({"method": f"{__name__}:Centred", "epoch_steps": 3, "scores": ()})
    trainer = Trainer(settings, digits(), device=CPU, team=team, checkpoint=checkpoint if team.first else None)
    return [
        trainer.advance() and trainer.checkpointer.load(trainer.progress.work) for _ in range(1 if checkpoint else 2)
    ]


def test_each_worker_gets_its_own_state_back(on_two):
    first, second = on_two(centred)
    torch.testing.assert_close(on_two(centred, first)[0][0], second[0], rtol=0, atol=0)
    with pytest.raises(InputError, match="other values on each of this trial's 2 workers"):
        centred(Team(), second)


def rescued(team, steps, sabotaged):
    """The remedy is too small to change a float32, so the redone steps must be the very same ones."""
    changes = {
        "epochs": 1,
        "epoch_steps": steps,
        "slope_penalty": 1.0,
        "guard.ladder": (Remedy(noise_factor=1 + 1e-12),),
    }
    trainer = Trainer(JEM.changed(changes), digits(), device=CPU, team=team)

    def sabotage():
        if sabotaged and team.rank == 1 and trainer.progress.work == steps - 10:
            trainer.method.replay.images.fill_(float("nan"))
        return False

    restarts = [event for event in trainer.run(sabotage) if isinstance(event, Restart)]
    weights = team.whole(trainer.method.net.head.weight.detach()[None])
    return restarts, weights, collected(team, trainer.method.state())


@pytest.mark.parametrize(("steps", "to_an_anchor"), [(20, False), pytest.param(120, True, marks=pytest.mark.slow)])
def test_trouble_on_one_worker_rolls_all_back_together(on_two, steps, to_an_anchor):
    (restart,), weights, state = on_two(rescued, steps, True)
    assert (restart.step, restart.back_to > 0) == (steps - 9, to_an_anchor)
    assert torch.equal(weights[0], weights[1])
    torch.testing.assert_close(state, on_two(rescued, steps, False)[2], rtol=0, atol=0)


def exchanged(team, progress):
    """Whether each worker has got just what was sent. A `repr` tells a tuple from a list, and -0.0 from 0.0."""
    numbers = [math.nan, math.inf, -math.inf, -0.0, 5e-324, 0.1 + 0.2]
    validation = dict(zip("abcdeé", numbers, strict=True)), progress.review
    state = {
        "half": torch.tensor(numbers, dtype=torch.bfloat16),
        "turned": torch.arange(6).view(2, 3).T,
        "flag": torch.tensor(True),
        "empty": torch.zeros(0, 3),
    }
    pairs = [
        (team.agreed(numbers if team.first else []), numbers),
        (team.agreed(progress if team.first else Progress()), progress),
        (team.agreed(validation if team.first else ({}, None), Validation), validation),
        (of_all(team, FastPath([f"of {team.rank}"])), [FastPath(["of 0"]), FastPath(["of 1"])]),
        (sorted(dealt(team, state if team.first else None).items()), sorted(state.items())),
        (dealt(team, None), None),
    ]
    return team.whole(torch.tensor([[int(repr(got) == repr(sent)) for got, sent in pairs]]))


def test_what_workers_send_arrives_as_it_was(on_two):
    progress = epochs(Team(), 1)[1]
    progress.restarts.append(Restart("runaway", "", 3, 0, 0, {"sgld.clip": (None, 1.0), "sgld.steps": (3, 6)}, True))
    progress.watch.gaps += [math.nan, -math.inf]
    assert progress.review
    assert on_two(exchanged, progress).tolist() == [[1] * 6] * 2


def stopped_by_the_first(team):
    """Only the first worker is told to stop, and only its clock says that a checkpoint is due."""
    settings = CLASSIFIER.changed({"epoch_steps": 100})
    trainer = Trainer(settings, digits(), device=CPU, team=team, save_every=0 if team.first else 600)
    list(trainer.run(lambda: team.first and trainer.progress.step == 20))
    return team.whole(torch.tensor([trainer.progress.step])).tolist()


def test_all_stop_where_the_first_is_told_to(on_two):
    assert on_two(stopped_by_the_first) == [20, 20]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CLASSIFIER.changed({"batch_size": 15}), "batch_size is 15, which 2 workers cannot share evenly: make it a"),
        (JEM.changed({"accumulate": 8}), "sgld.chains is 8, which 2 workers cannot share evenly in 8 parts"),
        (CLASSIFIER.changed({"batch_size": 1000}), "there are only 3.. training images"),
        (EVERY_METHOD["pbp"], "pbp learns from one image after another"),
    ],
)
def test_what_cannot_be_shared_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Trainer(settings, digits(), device=CPU, team=Team(0, 2))
