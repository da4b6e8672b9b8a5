"""Pretrained backbones, frozen and tuned, on the pretend GPU."""

import pytest

from tests.backbones import tiny_backbone
from tests.pretend_gpu import pretend_gpu
from tests.pretend_gpu.test_every_method import SETTINGS, few_digits
from trainables.networks.backbones.fetch import pretrained_weights
from trainables.training.trainer import Trainer

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "frozen", "method"),
    [
        ("timm-resnet", True, "classifier"),
        ("timm-resnet", True, "jem"),
        ("timm-resnet", 1, "classifier"),
        ("timm-vit", False, "jem"),
        ("dinov2", False, "classifier"),
    ],
)
def test_it_trains_with_graphs_and_resumes(kind, frozen, method):
    settings = SETTINGS[method].changed({"network": tiny_backbone(kind, frozen=frozen)})
    weights, data = pretrained_weights(settings.network), few_digits()
    with pretend_gpu() as device:
        trainer = Trainer(settings, data, device=device, first_weights=weights)
        assert "CUDA graphs" in trainer.fast_path.used, trainer.fast_path.fallbacks
        trainer.advance()
        checkpoint = trainer.checkpointer.load(trainer.progress.work)
        resumed = Trainer(settings, data, device=device, first_weights=weights, checkpoint=checkpoint)
        assert resumed.advance().metrics == trainer.advance().metrics
