"""A backbone gets the input that it was trained on, and all of its weights."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from PIL import Image
from safetensors.torch import load_file

from tests.backbones import MEAN, SIZE, STD, saved_backbone, tiny_backbone
from tests.samples import CLASSIFIER, digits
from tests.trainables.networks.test_backbones import BRIEF, CPU, net_of, trainer_on, weights_of
from trainables.errors import InputError
from trainables.networks.backbones.architecture import Backbone
from trainables.networks.backbones.fetch import pretrained_weights
from trainables.settings import Network
from trainables.training.trainer import Trainer

SQUARE = {"height": 48, "width": 48}


def without_processor(kind, folder):
    return shutil.copytree(saved_backbone(kind)[0], folder, ignore=shutil.ignore_patterns("*processor*"))


@pytest.mark.parametrize(
    ("kind", "keys", "file"),
    [
        ("MobileViT", {"size": 56, "crop_size": 48}, "preprocessor_config.json"),
        ("EfficientNet", {"size": SQUARE, "crop_size": 40, "image_std": STD}, "preprocessor_config.json"),
        ("ViT", {"size": SQUARE, "image_mean": MEAN}, "processor_config.json"),
    ],
)
def test_the_model_gets_the_pixels_that_its_own_processor_gives(kind, keys, file, tmp_path):
    folder = without_processor("resnet", tmp_path / "backbone")
    stated = keys | {"image_processor_type": f"{kind}ImageProcessor"}
    (folder / file).write_text(json.dumps({"image_processor": stated} if kind == "ViT" else stated))
    colour = 10, 200, 90
    processor = getattr(transformers, f"{kind}ImageProcessor")(**keys)
    expected = processor(Image.new("RGB", (SIZE, SIZE), colour), return_tensors="pt").pixel_values

    network, seen = Network(name="mine", path=str(folder)), []
    net = net_of(network, pretrained_weights(network))
    net.body.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    net(torch.tensor(colour).view(1, 3, 1, 1).expand(1, 3, 8, 8) / 127.5 - 1)
    torch.testing.assert_close(seen[0], expected, atol=1e-3, rtol=1e-3)


def test_a_timm_model_that_states_no_input_takes_its_architectures(tmp_path):
    folder = shutil.copytree(saved_backbone("timm-vit")[0], tmp_path / "backbone")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"pretrained_cfg": {}}))
    network = Network(name="mine", path=str(folder))
    architecture = Backbone.of(network, pretrained_weights(network)).architecture
    assert (architecture.input_size, architecture.mean) == (SIZE, [0.5] * 3)


def test_a_partial_cache_is_completed_or_refused(tmp_path, monkeypatch):
    folders = {True: without_processor("resnet", tmp_path / "cached"), False: saved_backbone("resnet")[0]}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda _, **keys: folders[keys["local_files_only"]])
    network = Network(name="some/resnet")
    assert Backbone.of(network, pretrained_weights(network)).architecture.mean == MEAN
    folders[False] = folders[True]  # as the Hub's client answers with no internet
    with pytest.raises(InputError, match=r"no preprocessor_config\.json"):
        pretrained_weights(network)


def test_a_gated_model_asks_to_log_in(monkeypatch):
    def refuse(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match=r"is a gated model.* log in"):
        pretrained_weights(Network(name="some/gated"))


@pytest.mark.parametrize(("kind", "first_patch"), [("dinov2_with_registers", 4), ("deit", 2), ("vit_mae", 1)])
def test_the_mean_is_over_all_the_patches_and_nothing_else(kind, first_patch):
    net, seen = net_of(tiny_backbone(kind), weights_of(kind)), []
    net.body.model.register_forward_hook(lambda *arguments: seen.append(arguments[-1].last_hidden_state))
    images = torch.rand(2, 1, SIZE, SIZE)
    features, _ = net.features(images), net.features(images)
    assert seen[0].shape[1] == first_patch + 16
    assert torch.equal(*seen)
    torch.testing.assert_close(features[:, 24:], seen[0][:, first_patch:].mean(dim=1))


def test_weights_are_stored_under_the_names_of_the_published_file():
    published = load_file(saved_backbone("vit")[0] / "model.safetensors")
    expected = {name.replace("vit.", "body.model.", 1) for name in published if name.startswith("vit.")}
    state = trainer_on("vit", CLASSIFIER).method.state()
    assert {name.removeprefix("model.") for name in state if name.startswith("model.body.")} == expected
    assert {name for name in weights_of("vit") if name.startswith("body.")} == expected


def test_weights_under_other_names_that_transformers_knows_are_loaded():
    net = net_of(tiny_backbone("vit"), weights_of("vit"))
    own = {name: tensor for name, tensor in weights_of("vit").items() if not name.startswith("body.")}
    images = torch.rand(2, 1, 8, 8)
    for body in (
        net.body.model.state_dict(prefix="body.model."),
        saved_backbone("vit")[1].state_dict(prefix="body.model."),
    ):
        assert torch.equal(net_of(tiny_backbone("vit"), own | body).features(images), net.features(images))


@pytest.mark.parametrize("kind", ["vit", "timm-vit"])
def test_a_missing_weight_stops_the_training(kind):
    weights = {name.replace("cls_token", "renamed"): tensor for name, tensor in weights_of(kind).items()}
    with pytest.raises(InputError, match="cls_token"):
        Trainer(CLASSIFIER.changed({"network": tiny_backbone(kind)}), digits(), device=CPU, first_weights=weights)


def test_a_checkpoint_holds_no_name_of_this_version_and_one_that_does_still_resumes():
    trainer = trainer_on("vit", CLASSIFIER.changed(BRIEF | {"average": 0.9}))
    trainer.advance()
    state, progress = trainer.checkpointer.load(trainer.progress.work)
    names = trainer.method.net.body.published_names
    assert not any(f"body.model.{own}" in key for key in state for own in names)
    for own, published in names.items():
        state = {key.replace(f"body.model.{published}", f"body.model.{own}"): one for key, one in state.items()}
    resumed = Trainer(
        trainer.proposed, digits(), device=CPU, first_weights=weights_of("vit"), checkpoint=(state, progress)
    )
    np.testing.assert_equal(
        *({key: one.numpy() for key, one in each.method.state().items()} for each in (resumed, trainer))
    )
