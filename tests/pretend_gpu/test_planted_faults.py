"""The pretend GPU catches each kind of fault that a card would. On a CPU, every one of these methods trains."""

import numpy as np
import pytest
import torch

from tests.pretend_gpu import pretend_gpu
from tests.samples import CLASSIFIER, digits
from trainables.methods import registry
from trainables.methods.classifier import ClassifierMethod
from trainables.training import graphs
from trainables.training.trainer import Trainer


def swap(method, images):
    method.last = getattr(method, "last", images) * 0 + images


def reshape(method, images):
    method.scratch = getattr(method, "scratch", images.new_zeros(1))
    method.scratch.resize_(len(method.scratch) + 1)


ALWAYS_WRONG = {
    "Expected all tensors to be on the same device": lambda method, images: images + torch.zeros(8),
    "can't convert cuda:0 device type tensor to numpy": lambda method, images: np.asarray(method.labels),
    "Expected a 'cuda' device type for generator": lambda method, images: torch.randn(
        3, device=images.device, generator=torch.Generator()
    ),
}
WRONG_IN_A_GRAPH = {
    "item reads a value": lambda method, images: images.max().item(),
    "__bool__ reads a value": lambda method, images: images.max() > 0 and None,
    "a copy between the host and the device": lambda method, images: images.cpu(),
    "a copy from the host": lambda method, images: images.new_tensor([1.0, 2.0]),
    "depends on values": lambda method, images: images[method.labels > 0],
    "the shape of a tensor from outside is changed": reshape,
    "swapped for another": swap,
}


@pytest.fixture
def planted(monkeypatch):
    """A classifier that does something more in its loss."""

    def planted(fault):
        class Planted(ClassifierMethod):
            def loss(self, images):
                fault(self, images)
                return super().loss(images)

        monkeypatch.setitem(registry._METHODS, "classifier", Planted)
        settings = CLASSIFIER.changed({"epoch_steps": 2})
        trainer = Trainer(settings, digits(), device=torch.device("cpu"))
        trainer.method.step(*trainer.feed.any_batch(trainer.method), 0.1)
        return settings

    return planted


@pytest.mark.parametrize("message", ALWAYS_WRONG)
def test_a_fault_of_placement_fails(message, planted):
    settings = planted(ALWAYS_WRONG[message])
    with pretend_gpu() as device, pytest.raises((RuntimeError, TypeError), match=message):
        Trainer(settings, digits(), device=device)


@pytest.mark.parametrize("message", WRONG_IN_A_GRAPH)
def test_a_fault_in_a_captured_region_costs_the_graphs_alone(message, planted, monkeypatch):
    monkeypatch.setattr(graphs, "_no_waiting", torch.enable_grad)  # so that the capture itself meets the fault
    settings = planted(WRONG_IN_A_GRAPH[message])
    with pretend_gpu() as device:
        stream = torch.cuda.current_stream()
        trainer = Trainer(settings, digits(), device=device)
        assert torch.cuda.current_stream() is stream
        assert trainer.advance().number == 1
    assert trainer.fast_path.used == ["bfloat16"]
    assert [message in line for line in trainer.fast_path.fallbacks] == [True]


def test_a_wait_for_the_device_is_found_before_any_capture(planted):
    settings = planted(WRONG_IN_A_GRAPH["item reads a value"])
    with pretend_gpu() as device:
        (line,) = Trainer(settings, digits(), device=device).fast_path.fallbacks
    assert "called a synchronizing CUDA operation" in line


def test_a_replay_runs_no_python_and_a_capture_changes_nothing():
    with pretend_gpu() as device:
        total, amount, graph = torch.zeros((), device=device), 1, torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, None, torch.cuda.Stream(), "global"):
            total.add_(amount)
        assert total.item() == 0
        amount = 100
        graph.replay(), graph.replay()
        assert total.item() == 2


def test_it_has_a_generator_of_its_own():
    with pretend_gpu() as device:
        drawn = []
        for _ in range(2):
            torch.default_generator.manual_seed(0)
            drawn.append(torch.rand((), device=device).item())
    assert drawn[0] != drawn[1]
