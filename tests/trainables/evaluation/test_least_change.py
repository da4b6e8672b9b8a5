from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from tests.samples import EVERY_METHOD, digits
from trainables.evaluation import forward
from trainables.evaluation.gradcam import grad_cam
from trainables.evaluation.gradients import NoGradient
from trainables.evaluation.least_change import least_changes
from trainables.networks import Predictor
from trainables.networks.whole import OwnModel
from trainables.settings import Network
from trainables.tasks import task_for
from trainables.training.trainer import Trainer

GREY = np.full((1, 1, 8, 8), 128, np.uint8)


class Halves(Predictor):
    """The first finding's log-odds are 20 times the top's mean, less 4. The second's are 4 less that of the bottom."""

    def __init__(self):
        super().__init__(task_for(2, multilabel=True))
        self.slopes = nn.Parameter(torch.tensor([20.0, -20.0]))

    def forward(self, images):
        odds = images.unflatten(2, (2, 4)).mean(dim=(1, 3, 4)) * self.slopes - self.slopes / 5
        return torch.stack([torch.zeros_like(odds), odds], dim=2).double().log_softmax(dim=2)


@pytest.mark.parametrize(("finding", "absent"), [(0, False), (1, True)])
def test_the_change_is_the_least_that_moves_that_finding_alone(finding, absent):
    net = Halves()
    (found,) = least_changes(net, net, GREY, np.array([finding]), absent=absent)
    needed = np.ceil((4 + np.log(9)) / 20 * 127.5 - 0.5)
    halves = found.difference.reshape(2, -1)
    assert (found.reached, set(halves[1 - finding])) == (True, {0})
    assert needed <= halves[finding].min() <= halves[finding].max() <= needed + 2
    assert (found.before, found.after) == pytest.approx((0.98, 0.1) if absent else (0.02, 0.9), abs=0.03)


def test_a_class_out_of_reach_is_not_reached_and_a_model_with_no_gradient_is_refused():
    net = Halves()
    (found,) = least_changes(net, net, GREY, np.array([0]), probability=1 - 1e-9)
    assert (found.reached, round(found.size)) == (False, 64)
    with pytest.raises(NoGradient):
        least_changes(lambda images: net(images.detach()), net, GREY, np.array([0]))


class Opaque(nn.Module):
    """Its head learns, and no gradient reaches the pixels."""

    def __init__(self, shape, classes, by_numpy):
        super().__init__()
        self.maps, self.head, self.by_numpy = nn.Conv2d(1, 4, 3), nn.Linear(4, classes), by_numpy

    def forward(self, images):
        images = torch.from_numpy(images.numpy()) if self.by_numpy else images
        with torch.no_grad():
            features = self.maps(images).mean(dim=(2, 3))
        return self.head(features)


@pytest.mark.parametrize("by_numpy", [False, True])
def test_a_users_model_with_no_gradient_only_goes_without_pictures(by_numpy):
    net = OwnModel(Network(name=f"{__name__}:Opaque", options={"by_numpy": by_numpy}), (1, 8, 8), task_for(2, False))
    assert grad_cam(net, torch.zeros(1, 1, 8, 8), torch.tensor([0])) is None
    with pytest.raises(NoGradient):
        least_changes(lambda images: net(images).logits.log_softmax(dim=1), net, GREY, np.array([0]), 0.999)


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_every_method_has_counterfactuals(name):
    settings = EVERY_METHOD[name].changed({"fast": False})
    trainer = Trainer(settings, digits(), device=torch.device("cpu"))
    for images, labels in trainer.feed.loader.batches(np.arange(64).reshape(2, 32)[:, : 16 * trainer.method.orders]):
        trainer.method.step(images, labels, 1e-2)
    net, images = trainer.method.model, digits().val.images.some(2)
    predicted = partial(forward.log_probabilities, settings, net)
    found = least_changes(predicted, net, images.take(slice(None)), np.array([1, 1]), probability=0.99)
    assert all(one.after > one.before for one in found)
    assert [one.before for one in found] == pytest.approx(forward.predict(settings, net, images).probabilities[:, 1])
