from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.samples import DIVERGING, EVERY_METHOD, JEM, digits
from trainables.data.batches import scaled
from trainables.data.dataset import TrainingData
from trainables.errors import InputError
from trainables.evaluation.forward import predict
from trainables.evaluation.gradcam import grad_cam
from trainables.methods.gradient import GradientMethod
from trainables.settings import OwnMethod
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


@cache
def findings():
    """Of the digits 0, 1 and 2, a 0 has no finding and a 2 has both. A fifth of the training labels are unknown."""

    def relabelled(images, unknown):
        labels = np.stack([images.labels > 0, images.labels > 1], axis=1).astype(np.int8)
        labels[np.random.default_rng(0).random(labels.shape) < unknown] = -1
        return replace(images, labels=labels)

    data = digits()
    val = replace(data.val, images=relabelled(data.val.images, 0))
    return TrainingData(("above 0", "above 1"), relabelled(data.train, 0.2), val)


def trained(settings, data=None):
    trainer = Trainer(settings, data or findings(), device=CPU)
    list(trainer.run())
    return trainer


@pytest.mark.parametrize(
    "settings",
    [
        *EVERY_METHOD.values(),
        EVERY_METHOD["classifier"].changed({"balance": "weights", "loss": "squared_error"}),
        EVERY_METHOD["classifier"].changed({"balance": "sampling"}),
    ],
    ids=lambda settings: settings.method,
)
def test_every_method_learns_several_findings(settings):
    trainer = trained(settings.changed({"scores": (), "epochs": 1 if settings.method == "pbp" else 3}))
    assert min(trainer.best.metrics[f"val/auroc/{name}"] for name in findings().classes) > 0.9
    assert "val/ood/auroc" in trainer.best.metrics
    images = findings().val.images.some(5)
    predictions = predict(settings, trainer.method.model, images)
    np.testing.assert_allclose(np.exp(predictions.log_probabilities).sum(axis=2), np.ones((5, 2)))
    assert {scores.shape for scores in predictions.scores.values()} == {(5,)}
    heat = grad_cam(trainer.method.model, scaled(images.take(slice(None)), CPU), torch.ones(5, dtype=torch.long))
    assert heat is None if settings.method == "pbp" else heat.shape == (5, 8, 8)


@pytest.mark.slow
def test_a_jem_is_rescued_and_draws_images_of_a_finding():
    trainer = trained(DIVERGING)
    assert trainer.progress.restarts
    assert trainer.progress.outcome == "finished"
    net = trainer.method.model.eval()
    torch.manual_seed(0)
    drawn = [trainer.method.generate(trainer.settings, net, {}, (1, 8, 8), label, 8, steps=40) for label in (0, 1)]
    second_present = [net(images).logits.softmax(dim=2)[:, 1, 1].mean() for images in drawn]
    assert second_present[1] > max(0.6, second_present[0])


def test_a_jem_has_a_start_for_each_finding_and_one_for_none():
    method = Trainer(JEM.changed({"sgld.start": "classes"}), findings(), device=CPU).method
    assert list(method.start.gaussians) == ["0", "1", "none"]


class OneClass(GradientMethod):
    def loss(self, images):
        return self.classification(self.net(images).logits, self.labels)


class AnyTask(GradientMethod):
    multilabel = True
    loss = OneClass.loss


def test_an_own_method_must_say_that_it_takes_several_findings():
    one_class, any_task = (OwnMethod(method=f"{__name__}:{name}", epochs=1) for name in ("OneClass", "AnyTask"))
    assert trained(one_class, digits()).best
    assert trained(any_task).best
    with pytest.raises(InputError, match="multilabel = True"):
        trained(one_class)
