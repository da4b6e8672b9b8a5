"""Every method trains, is rolled back, resumes, is evaluated, predicts and samples on the pretend GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.pretend_gpu import pretend_gpu
from tests.pretend_gpu.cases import CASES
from tests.samples import EVERY_METHOD, digits
from trainables.data import batches
from trainables.data.dataset import Split
from trainables.evaluation.forward import predict
from trainables.methods.building import restored
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.settings import Augment, Jem, jem
from trainables.training import recovery
from trainables.training.checkpointer import for_safetensors, split_state
from trainables.training.progress import Restart
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
EVERY_CHANGE = Augment(flip=True, pad=1, rotate=7.0, crop=0.1, brightness=0.1, gamma=0.1, blur=0.5, noise=0.1)
BRIEF = {"epochs": 2, "epoch_steps": 2, "batch_size": 4, "augment": EVERY_CHANGE}
SETTINGS = {name: case.settings.changed(BRIEF) for name, case in CASES.items()}


def few_digits(multilabel=False):
    def few(images, count):
        images = images.some(count)
        findings = np.stack([images.labels == 0, images.labels > 0, images.labels == 2], axis=1).astype(np.int8)
        return replace(images, labels=findings) if multilabel else images

    data = digits()
    val = Split(few(data.val.images, 12), {"nines": data.val.ood["nines"].some(4)})
    return replace(data, train=few(data.train, 24), val=val)


def on_host(state):
    return {name: tensor.cpu() for name, tensor in state.items()}


def assert_same_state(one, other):
    torch.testing.assert_close(on_host(one.method.state()), on_host(other.method.state()), rtol=0, atol=0)


def test_every_built_in_part_of_a_jem_is_captured_in_some_case():
    jems = [case.settings for case in CASES.values() if case.graphs and isinstance(case.settings, Jem)]
    for key, parts in {"sgld.sampler": jem.SAMPLERS, "sgld.start": jem.STARTS, "generative_loss": jem.LOSSES}.items():
        assert {settings.at(key) for settings in jems} >= set(parts)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ("jem", "sgd in parts") else pytest.mark.slow) for name in SETTINGS]
)
def test_a_whole_life_on_the_gpu(name, monkeypatch, tmp_path):
    settings = SETTINGS[name]
    monkeypatch.setattr(recovery, "PACE", recovery.PACE._replace(margin=0))
    data, kind = CASES[name].given(few_digits()), method_of(settings)
    with pretend_gpu() as device:
        trainer = Trainer(settings, data, device=device)
        assert ("CUDA graphs" in trainer.fast_path.used, trainer.fast_path.fallbacks) == (CASES[name].graphs, [])
        assert trainer.advance().number == 1
        recovery.add_anchor(trainer.progress)
        trainer.progress.watch.calm_at = trainer.progress.step
        checkpoint = trainer.checkpointer.load(trainer.progress.work)
        assert trainer.advance().number == 2

        # Resumed without graphs, it must come to the very same state.
        with monkeypatch.context() as patch:
            patch.setattr(kind, "capturable", False)
            resumed = Trainer(settings, data, device=device, checkpoint=checkpoint)
        resumed.advance()
        assert_same_state(resumed, trainer)

        file = tmp_path / "model.safetensors"
        save_file(for_safetensors(split_state(trainer.method.state())[0]), file)
        _, net, start = restored(file, settings, data.train.shape, data.task, device)
        on_gpu = predict(settings, net, data.val.images)
        if settings.generative:
            with seeded(device, 0):
                assert kind.generate(settings, net, start, data.train.shape, 1, 3, 2).cpu().isfinite().all()

        trainer.progress.outcome, trainer.progress.watch.calm_at = None, 2
        next(trainer.method.net.parameters()).data.fill_(float("nan"))
        restart = trainer.advance()
        if settings.method == "pbp":  # which has no remedy
            assert trainer.progress.outcome == "diverged"
        else:
            assert (type(restart), restart.back_to, trainer.fast_path.fallbacks) == (Restart, 2, [])
            built_in = {name: tensor for name, tensor in checkpoint[0].items() if not name.startswith("own.")}
            torch.testing.assert_close(on_host(trainer.method.state()), built_in, rtol=0, atol=0)
            assert trainer.advance().number == 2

    on_cpu = predict(settings, restored(file, settings, data.train.shape, data.task, CPU)[1], data.val.images)
    np.testing.assert_allclose(on_gpu.log_probabilities, on_cpu.log_probabilities, atol=1e-6)


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_several_findings_from_streamed_images(name, monkeypatch):
    monkeypatch.setattr(batches, "GPU_SHARE", 0)
    with pretend_gpu() as device:
        trainer = Trainer(SETTINGS[name], few_digits(multilabel=True), device=device)
        assert (trainer.feed.loader.resident, trainer.fast_path.fallbacks) == (None, [])
        assert trainer.stretch(trainer.batches()) is None
        assert trainer.progress.step == 2
