"""A user's sampler, start, generative loss or subclass keeps all else that a JEM has."""

import pytest
import torch
from torch.overrides import has_torch_function

from tests.own_parts import Counting
from tests.pretend_gpu import pretend_gpu
from tests.samples import JEM, digits, tiny_sweep
from trainables.errors import InputError
from trainables.methods.base import START, Executor
from trainables.methods.jem.method import JemMethod
from trainables.methods.team import Team
from trainables.settings import Jem, Network, OwnMethod, Remedy
from trainables.training.progress import Restart
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
BRIEF = JEM.changed({"epochs": 2, "epoch_steps": 3, "options": {"beta": 0.5, "spread": 0.0, "margin": 5.0}})


def trained(settings, device=CPU, **given):
    trainer = Trainer(settings, digits(), device=device, **given)
    list(trainer.run())
    return trainer


@pytest.mark.parametrize("name", ["Momentum", "Careless"])
def test_with_no_momentum_it_is_the_built_in_sampler_with_the_same_signals(name):
    own = trained(BRIEF.changed({"sgld.sampler": f"tests.own_parts:{name}", "sgld.options": {"beta": 0.0}}))
    built_in = trained(BRIEF)
    torch.testing.assert_close(own.method.state(), built_in.method.state(), rtol=1e-3, atol=1e-4)
    assert own.best.metrics == pytest.approx(built_in.best.metrics, rel=0.05)


def test_a_samplers_state_is_resumed_and_the_ladder_reaches_its_options():
    ladder = (Remedy(scale={"beta": 0.5}, steps_factor=2),)
    settings = BRIEF.changed({"sgld.sampler": "tests.own_parts:Momentum", "guard.ladder": ladder})
    halfway = Trainer(settings, digits(), device=CPU)
    halfway.advance()
    resumed = trained(settings, checkpoint=halfway.checkpointer.load(halfway.progress.work))
    torch.testing.assert_close(resumed.state(), trained(settings).state(), rtol=0, atol=0)

    halfway.method.sampler.velocity.fill_(float("nan"))
    assert isinstance(halfway.advance(), Restart)
    assert (halfway.method.sampler.options["beta"], halfway.advance().number) == (0.25, 1)


def test_a_sampler_takes_the_fast_path_only_if_it_says_so():
    with pretend_gpu() as device:
        slow, fast = (
            Trainer(BRIEF.changed({"sgld.sampler": f"tests.own_parts:{name}"}), digits(), device=device).fast_path
            for name in ("Momentum", "FastMomentum")
        )
    assert (slow.used, slow.fallbacks, fast.used[-1], fast.fallbacks) == ([], [], "CUDA graphs", [])


def test_a_pulled_model_draws_from_what_its_start_has_fitted():
    settings = BRIEF.changed({"sgld.start": "tests.own_parts:NearTheMean", "sgld.step_size": 1e-9, "sgld.noise": 0.0})
    method = trained(settings).method
    start = {name: tensor for name, tensor in method.state().items() if name.startswith(START)}
    drawn = JemMethod.generate(settings, method.model, start, (1, 8, 8), 0, 3, steps=1)
    mean = torch.tensor(digits().train.take(slice(None)).mean(axis=0) / 127.5 - 1).float()
    torch.testing.assert_close(drawn, mean.expand(3, -1, -1, -1))


def test_a_generative_loss_gets_its_options_and_its_signals_become_curves():
    metrics = trained(BRIEF.changed({"generative_loss": "tests.own_parts:hinge"})).best.metrics
    assert metrics["train/short"] == pytest.approx(5 - metrics["sampler/gap"])


@pytest.mark.parametrize("keys", [{}, {"recipe": "plain"}, {"sgld": {"steps": 2}}])
def test_a_subclass_is_a_jem_whether_or_not_it_names_a_jems_keys(keys):
    model = {"method": "tests.own_parts:Counting", "epochs": 1, "epoch_steps": 3, "batch_size": 4} | keys
    trainer = trained(tiny_sweep(models={"mine": model}).models["mine"].space.settings({}))
    assert (type(trainer.method), trainer.method.input_noise) == (Counting, 0.03)
    assert (trainer.best.metrics["train/calls"], "sampler/gap" in trainer.best.metrics) == (2, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sgld.sampler": "tests.own_parts:hinge"}, "must be a subclass of jemsweep.Sampler"),
        ({"sgld.start": "tests.own_parts:Momentum"}, "must be a subclass of jemsweep.Start"),
        ({"generative_loss": "tests.own_parts:hinge", "options": {}}, "missing a required argument: 'margin'"),
    ],
)
def test_a_part_of_the_wrong_kind_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Trainer(BRIEF.changed(changes), digits(), device=CPU)


def test_a_subclass_with_none_of_a_jems_keys_is_refused_a_frozen_backbone_too():
    with pytest.raises(InputError, match="this JEM needs images"):
        Jem.of(OwnMethod(method="mine:Jem", network=Network(name="some/backbone", frozen=True)))


@pytest.mark.parametrize("given", [torch.zeros(()), (torch.zeros(()), {})])
def test_a_loss_without_its_signals_is_refused(given, monkeypatch):
    monkeypatch.setattr(JemMethod, "loss", lambda *_: given)
    with pytest.raises(InputError, match="must return the loss and"):
        trained(BRIEF)


def test_what_is_compiled_for_several_workers_runs_as_it_does_for_one(monkeypatch):
    seen = []
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    monkeypatch.setattr(torch, "compile", lambda f, **_: lambda x: seen.append(has_torch_function([x])) or f(x))
    trainer = Trainer(BRIEF, digits(), device=CPU, team=Team(size=2))
    trainer.method.use(Executor(compiled=True))
    trainer.stretch(trainer.batches())
    assert set(seen) == {False}
