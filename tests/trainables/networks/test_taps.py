"""Every network gives the detectors one row for each image, and Grad-CAM a map of its places."""

import pytest
import torch
from torch import nn

from tests.backbones import tiny_backbone
from tests.trainables.networks.test_backbones import net_of, weights_of
from trainables.errors import InputError
from trainables.evaluation.gradcam import grad_cam
from trainables.networks import Net
from trainables.networks.taps import tapped
from trainables.settings import Network
from trainables.tasks import SingleLabel

WINDOWED = [
    "timm-swin",
    "timm-tinyvit",
    *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("timm-swinv2", "timm-maxvit", "swin", "mobilevit")),
]


def features_of(net, images):
    with torch.no_grad(), tapped(net.taps()) as features:
        net(images)
    return features


def assert_each_image_has_its_own_row(net):
    images = torch.rand(5, 1, 8, 8)
    together = features_of(net, images)
    torch.testing.assert_close(features_of(net, images[3:4]), {tap: rows[3:4] for tap, rows in together.items()})
    return list(together)


@pytest.mark.parametrize("kind", WINDOWED)
def test_windows_are_joined_again_for_the_detectors(kind):
    assert len(assert_each_image_has_its_own_row(net_of(tiny_backbone(kind), weights_of(kind)))) > 1


@pytest.mark.parametrize("kind", WINDOWED)
def test_windows_are_joined_again_for_grad_cam(kind):
    net, images = net_of(tiny_backbone(kind), weights_of(kind)), torch.rand(3, 1, 8, 8)
    heats = [grad_cam(net, images, torch.full([3], label)) for label in (0, 1)]
    assert heats[0].shape == (3, 8, 8)
    assert torch.maximum(*heats).amax(dim=(1, 2)).tolist() == [1] * 3
    torch.testing.assert_close(grad_cam(net, images[1:2], torch.tensor([0])), heats[0][1:2], atol=1e-3, rtol=0)


def test_a_tinyvit_that_stays_in_evaluation_follows_its_weights():
    used, fresh = (net_of(tiny_backbone("timm-tinyvit"), weights_of("timm-tinyvit")) for _ in range(2))
    images = torch.rand(2, 1, 8, 8)
    used.features(images)
    moved = {name: torch.randn_like(one) for name, one in used.state_dict().items() if "attention_biases" in name}
    for net in (used, fresh):
        net.load_state_dict(net.state_dict() | moved)
    assert torch.equal(used.features(images), fresh.features(images))


class Rows(nn.Module):
    """Reads an image's rows, which `arrange` lays out for the second of four layers."""

    def __init__(self, shape, arrange):
        super().__init__()
        self.layers, self.arrange = nn.ModuleList(nn.Linear(8, 8) for _ in range(4)), arrange

    def forward(self, images):
        rows = self.layers[0](images[:, 0])
        if self.arrange == "folded":
            rows = self.layers[1](rows.flatten(0, 1)).view_as(rows)
        elif self.arrange == "rows first":
            rows = self.layers[1](rows.transpose(0, 1)).transpose(0, 1)
        elif self.arrange == "positions":
            rows = rows + self.layers[1](torch.eye(8))
        rows = self.layers[3](self.layers[2](rows))
        return rows.flatten(0, 1) if self.arrange == "left folded" else rows


def own_net(arrange):
    return Net(Network(name=f"{__name__}:Rows", options={"arrange": arrange}), (1, 8, 8), SingleLabel(2)).eval()


@pytest.mark.parametrize("arrange", ["folded", "rows first", "positions", "unused"])
def test_an_own_network_is_tapped_only_where_its_images_can_be_told_apart(arrange):
    taps = assert_each_image_has_its_own_row(own_net(arrange))
    assert taps == ["early1"] * (arrange == "folded") + ["early2", "early3", "last"]


def test_an_own_network_must_give_one_row_for_each_image():
    with pytest.raises(InputError, match="24 rows of features for 3 images"):
        own_net("left folded")


def test_grad_cam_reads_a_map_whose_channels_come_last():
    net = Net(Network(name=f"{__name__}:ChannelsLast"), (1, 8, 8), SingleLabel(2))
    images = torch.zeros(1, 1, 8, 8)
    images[..., 1, 6] = 1
    heat = sum(grad_cam(net, images, torch.tensor([label])) for label in (0, 1))
    assert heat[0].nonzero().tolist() == [[1, 6]]


class ChannelsLast(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.linear = nn.Linear(1, 5, bias=False)

    def forward(self, images):
        return self.linear(images.movedim(1, -1)).mean(dim=(1, 2))
