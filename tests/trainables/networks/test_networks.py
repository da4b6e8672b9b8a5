import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import get_model

from trainables.errors import InputError
from trainables.networks import Net
from trainables.networks.backbones.fetch import pretrained_weights
from trainables.settings import Network
from trainables.tasks import SingleLabel


def load_pretrained(net, network):
    net.load_state_dict(pretrained_weights(network), strict=False)


@pytest.mark.parametrize("shape", [(1, 33, 33), (3, 32, 32)])
@pytest.mark.parametrize(
    "network",
    [
        Network(),
        Network(name="wrn", depth=16, width=2, norm="group"),
        Network(norm="batch"),
        Network(name="mlp"),
        Network(name="resnet18"),
        Network(name="densenet121"),
    ],
    ids=lambda network: network.name,
)
def test_each_network_takes_grey_and_colour_images(network, shape):
    logits, logp = Net(network, shape, SingleLabel(5)).eval()(torch.zeros(2, *shape))
    assert (logits.shape, logp.shape) == ((2, 5), (2,))


def test_wrn_28_10_has_its_published_size():
    with torch.device("meta"):
        net = Net(Network(name="wrn", depth=28, width=10, norm="batch"), (3, 32, 32), SingleLabel(10))
    assert sum(weight.numel() for weight in net.parameters()) == pytest.approx(36.5e6, rel=0.002)


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_a_pretrained_network_normalises_inside_and_finds_the_original_features(tmp_path, suffix):
    original, file = get_model("resnet18").eval(), tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(original.state_dict(), file)
    settings = Network(name="resnet18", pretrained=str(file))
    net = Net(settings, (1, 32, 32), SingleLabel(2)).eval()
    load_pretrained(net, settings)
    grey, original.fc = torch.rand(2, 1, 32, 32), torch.nn.Identity()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    torch.testing.assert_close(net(2 * grey - 1).logits, net.head(original((grey - mean) / std)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: torch.save(get_model("resnet34").state_dict(), file), "another network's"),
        (lambda file: torch.save(torch.nn.Linear(2, 2), file), "Cannot use"),
        (lambda file: torch.save([1, 2], file), "Cannot use"),
        (lambda file: file.write_bytes(b""), "Cannot use"),
        (lambda file: None, "Cannot use"),
    ],
)
def test_unfit_weights_are_refused(tmp_path, write, message):
    write(tmp_path / "weights.pth")
    settings = Network(name="resnet18", pretrained=str(tmp_path / "weights.pth"))
    with pytest.raises(InputError, match=message):
        pretrained_weights(settings)


@pytest.mark.slow
def test_weights_come_from_hugging_face_by_name():
    settings = Network(name="resnet18", pretrained="timm/resnet18.a1_in1k")
    net = Net(settings, (1, 32, 32), SingleLabel(2))
    load_pretrained(net, settings)
    assert net.body.bn1.running_mean.abs().sum() > 0
