import pytest
import torch

from trainables.methods.ascent import ascend

GREY = torch.zeros(2, 1, 2, 2)


def brightness(images):
    return images.sum(dim=(1, 2, 3))


@pytest.mark.parametrize("slope", [1e-30, 1.0, 1e30])
def test_a_step_has_its_length_however_steep_the_function_is(slope):
    moved = ascend(lambda images: slope * brightness(images), GREY, steps=3, length=0.2)
    torch.testing.assert_close(moved, GREY + 0.3)


def test_each_image_stays_in_its_own_ball_and_in_range():
    moved = ascend(brightness, GREY, steps=9, length=1.0, radius=torch.tensor([0.5, 5.0]), start=GREY - 0.1)
    torch.testing.assert_close(moved, GREY + torch.tensor([0.25, 1.0]).view(2, 1, 1, 1))


def test_with_no_gradient_nothing_moves():
    assert ascend(lambda images: brightness(images.detach()), GREY, steps=1, length=1.0).equal(GREY)
