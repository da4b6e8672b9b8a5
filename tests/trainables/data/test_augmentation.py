import math

import pytest
import torch

from tests.samples import JEM, digits
from trainables.data.augmentation import augmented
from trainables.settings import Augment
from trainables.training.trainer import Trainer

RAMP = torch.linspace(-0.5, 0.5, 41).expand(300, 1, 41, 41)  # 0.025 for each pixel
DOT = torch.zeros(300, 1, 41, 41).index_fill(3, torch.tensor([20]), 1.0)


def steepness(images):
    return (images[:, 0, 20, 21] - images[:, 0, 20, 19]) / 0.05


@pytest.mark.parametrize(
    ("settings", "images", "measure", "low", "high"),
    [
        (Augment(crop=0.3), RAMP, steepness, 0.7, 1),
        (Augment(scale=0.2), RAMP, lambda images: 1 / steepness(images), 0.8, 1.2),
        (Augment(shift=0.1), RAMP, lambda images: images[:, 0, 20, 20] / 0.025 / 41, -0.1, 0.1),
        (Augment(brightness=0.2), RAMP, lambda images: images[:, 0, 20, 20] / 2, -0.2, 0.2),
        (Augment(contrast=0.4), RAMP, steepness, 0.6, 1.4),
        (Augment(gamma=0.5), RAMP, lambda images: (-((images[:, 0, 20, 20] + 1) / 2).log2()).log(), -0.5, 0.5),
        (Augment(blur=2.0), DOT, lambda images: (images[:, 0, 20] @ (torch.arange(41.0) - 20) ** 2).sqrt(), 0, 2),
        (Augment(noise=0.2), RAMP, lambda images: (images - RAMP).std(dim=(1, 2, 3)), 0, 0.2),
    ],
)
def test_each_change_differs_from_image_to_image_and_fills_its_range(settings, images, measure, low, high):
    torch.manual_seed(0)
    found = measure(augmented(images, settings, 0))
    assert (float(found.min()), float(found.max())) == pytest.approx((low, high), abs=0.04 * (high - low))


def test_a_crop_stays_inside_the_image():
    torch.manual_seed(0)
    cropped = augmented(RAMP, Augment(crop=0.5), 0)
    assert (cropped.diff(dim=3) > 0.005).all()  # past the edge, the border would repeat
    assert cropped[:, 0, 20, 20].std() > 0.05


@pytest.mark.parametrize(("augment_density", "moved"), [(True, True), (False, False)])
def test_a_jems_density_never_sees_a_dimmed_image(augment_density, moved):
    changes = {"augment": Augment(shift=0.3, brightness=0.5), "augment_density": augment_density}
    settings = JEM.changed(changes | {"input_noise": 0.0, "sgld.noise": 0.0})
    method, passes = Trainer(settings, digits(), device=torch.device("cpu")).method, []
    method.net.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0][:16].detach()))
    images = torch.linspace(-0.2, 0.2, 8).expand(16, 1, 8, 8)
    method.step(images, torch.zeros(16, dtype=torch.long), 0.0)
    of_density, of_classes = passes[-2:]
    assert math.isclose(of_density.abs().max(), 0.2, abs_tol=1e-6)
    assert torch.equal(of_density, images) != moved
    assert of_classes.abs().max() > 0.5
