"""On a card: the manual's loops, which move their own tensors there."""

from dataclasses import replace

import pytest
import torch

from tests.manual import examples_in
from tests.samples import digits
from trainables.settings import Loop
from trainables.training.loop.trainer import LoopTrainer

pytestmark = pytest.mark.slow

OPTIONS = {"lr": 1e-3, "steps": 2, "step_size": 1.0}


def assert_it_trains_there_and_resumes(model, loop, device, folder):
    settings = Loop(model=model, loop=loop, epochs=2, options=OPTIONS)
    data = replace(digits(), train=digits().train.some(128))
    with examples_in(folder):
        whole = LoopTrainer(settings, data, device=device)
        events = whole.run()
        checkpoint = whole.checkpointer.load(next(events).checkpoint)
        assert next(whole.net.parameters()).is_cuda
        list(events)
        resumed = LoopTrainer(settings, data, device=device, checkpoint=checkpoint)
        list(resumed.run())
    assert (resumed.progress.outcome, resumed.progress.restarts) == ("finished", [])
    weights = [{name: one.cpu() for name, one in trainer.net.state_dict().items()} for trainer in (resumed, whole)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("loop", ["plain:train", "paper:train"])
def test_a_loop_in_plain_torch(loop, device, tmp_path):
    assert_it_trains_there_and_resumes("plain:build", loop, device, tmp_path)


@pytest.mark.parametrize("device", ["card"], indirect=True)  # Lightning asks the driver itself for its cards
def test_a_lightning_module(device, tmp_path):
    assert_it_trains_there_and_resumes("lit:Classifier", "lit:train", device, tmp_path)
