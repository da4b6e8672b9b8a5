"""On a card: every method's fast path against its plain one, an exact resume, a rescue, and a failed capture."""

import pytest
import torch

from tests.pretend_gpu.cases import CASES, Case
from tests.samples import CLASSIFIER, DIVERGING, digits
from trainables.methods.classifier import ClassifierMethod
from trainables.training import fast_path, graphs
from trainables.training.trainer import Trainer

pytestmark = pytest.mark.slow

BRIEF = {"epochs": 2, "epoch_steps": 10}
BRIEFLY = {name: case.changed(BRIEF) for name, case in CASES.items()}


def assert_nothing_fell_back(used, fallbacks, graphs=True, **_):
    """A card that has no bfloat16 is not at fault."""
    assert [line for line in fallbacks if "this GPU has none" not in line] == []
    assert ("CUDA graphs" in used) == graphs


def trained(case, device, **options):
    trainer = Trainer(case.settings, case.given(digits()), device=device, **options)
    list(trainer.run())
    if case.settings.fast:
        assert_nothing_fell_back(**vars(trainer.fast_path), graphs=case.graphs)
    return trainer


def losses(trainer):
    return [epoch.metrics[name] for epoch in trainer.progress.epochs for name in ("train/loss", "val/loss")]


def on_host(trainer):
    return {name: tensor.cpu() for name, tensor in trainer.state().items()}


@pytest.mark.parametrize("case", BRIEFLY.values(), ids=BRIEFLY)
def test_the_fast_path_trains_as_the_plain_one_does_and_resumes_exactly(case, device, record_property):
    fast, plain = trained(case, device), trained(case.changed({"fast": False}), device)
    record_property("fast_path", fast.fast_path.used)
    assert losses(fast) == pytest.approx(losses(plain), rel=0.1, abs=0.02)

    broken_off = Trainer(case.settings, case.given(digits()), device=device)
    broken_off.advance()
    resumed = trained(case, device, checkpoint=broken_off.checkpointer.load(broken_off.progress.work))
    torch.testing.assert_close(on_host(resumed), on_host(fast), rtol=0, atol=0)


def test_a_diverging_jem_is_rescued(device, record_property):
    trainer = trained(Case(DIVERGING), device)
    record_property("restarts", [str(restart) for restart in trainer.progress.restarts])
    assert (trainer.progress.outcome, bool(trainer.progress.restarts)) == ("finished", True)
    assert trainer.best.metrics["val/auroc"] > 0.95


@pytest.mark.parametrize("name", ["jem", "hybrid", "sada", "dat with fixed steps", "own sampler"])
def test_a_compiled_sampler_is_captured_too(name, card, monkeypatch):
    monkeypatch.setattr(fast_path, "repays_compiling", lambda *_: True)
    assert "compiling" in trained(BRIEFLY[name], card).fast_path.used


@pytest.mark.parametrize("rehearsed", [True, False], ids=["found in rehearsal", "met in the capture"])
def test_a_step_that_cannot_be_captured_trains_all_the_same_and_spoils_no_later_trial(rehearsed, device, monkeypatch):
    loss, stream = ClassifierMethod.loss, torch.cuda.current_stream()
    with monkeypatch.context() as patch:
        patch.setattr(ClassifierMethod, "loss", lambda method, x: loss(method, x + 0 * x.sum().item()))
        if not rehearsed:
            patch.setattr(graphs, "_no_waiting", torch.enable_grad)
        trainer = Trainer(CLASSIFIER.changed({"input_noise": 0.1}), digits(), device=device)
        assert trainer.fast_path.fallbacks[-1].startswith("Running without CUDA graphs")
        assert torch.cuda.current_stream() == stream
        assert list(trainer.run())[-1].metrics["val/auroc"] > 0.95
    trained(BRIEFLY["jem"], device)
