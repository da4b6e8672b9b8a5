import json
import pickle
import shutil
import sys
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.backbones import KINDS, MEAN, SIZE, STD, saved_backbone, tiny_backbone
from tests.samples import CLASSIFIER, EVERY_METHOD, JEM, digits
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.errors import InputError, JemsweepError
from trainables.evaluation.forward import predict, representations
from trainables.evaluation.gradcam import grad_cam
from trainables.evaluation.ood_scores.detectors import Detectors
from trainables.methods.building import new_network, restored, with_architecture
from trainables.networks.backbones.encoder import Extractor
from trainables.networks.backbones.fetch import pretrained_weights
from trainables.settings import Network, Pbp
from trainables.tasks import SingleLabel
from trainables.training.checkpointer import for_safetensors, split_state
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
BRIEF = {"epochs": 1, "epoch_steps": 3, "warmup": 0}


@cache
def weights_of(kind):
    return pretrained_weights(tiny_backbone(kind))


def net_of(network, weights):
    net = new_network(with_architecture(CLASSIFIER.changed({"network": network}), weights), (1, 8, 8), SingleLabel(2))
    net.load_state_dict(weights, strict=False)
    return net.eval()


def trainer_on(kind, settings, **network):
    settings = settings.changed({"network": tiny_backbone(kind, **network)})
    return Trainer(settings, digits(), device=CPU, first_weights=weights_of(kind))


def reloaded(trainer, folder):
    save_file(for_safetensors(split_state(trainer.method.state())[0]), folder / "model.safetensors")
    return restored(folder / "model.safetensors", trainer.proposed, (1, 8, 8), digits().task, CPU)[:2]


def original_features(kind, model, inputs):
    if kind.startswith("timm"):
        return model.forward_head(model.forward_features(inputs), pre_logits=True)
    output = model.base_model(inputs)
    if kind == "resnet":
        return output.pooler_output.flatten(1)
    return torch.cat([output.last_hidden_state[:, 0], output.last_hidden_state[:, 1:].mean(dim=1)], dim=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_backbone_finds_the_features_that_its_own_library_does(kind):
    grey = torch.rand(2, 1, SIZE, SIZE)
    inputs = (grey - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    found = net_of(tiny_backbone(kind), weights_of(kind)).features(2 * grey - 1)
    torch.testing.assert_close(found, original_features(kind, saved_backbone(kind)[1], inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_small_grey_images_are_resized_to_the_input_size_and_explained(kind):
    net, seen = net_of(tiny_backbone(kind, input_size=64), weights_of(kind)), []
    net.body.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape))
    torch.manual_seed(0)
    images = 2 * torch.rand(8, 1, 8, 8) - 1
    heats = [grad_cam(net, images, torch.full([8], label)) for label in (0, 1)]
    assert seen[0] == (8, 3, 64, 64)
    assert heats[0].shape == (8, 8, 8)
    assert torch.maximum(*heats).amax(dim=(1, 2)).tolist() == [1] * 8
    assert not torch.equal(*heats)


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_every_method_trains_a_head_on_cached_features_and_stores_it_alone(method, tmp_path, monkeypatch):
    trainer_on("timm-resnet", CLASSIFIER, frozen=True)  # fills the cache
    settings = EVERY_METHOD[method].changed({"lr": 0.03, "epochs": 1 if method == "pbp" else 2})
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "side_by_side", None)
        trainer = trainer_on("timm-resnet", settings, frozen=True, dropout=0.1)
        list(trainer.run())
    assert trainer.best.metrics["val/auroc"] > 0.9
    assert not trainer.progress.restarts
    assert not any("body" in name for name in trainer.method.state())

    with pytest.raises(JemsweepError, match=r"backbone\.safetensors is missing"):
        reloaded(trainer, tmp_path)
    save_file(for_safetensors(weights_of("timm-resnet")), tmp_path / "backbone.safetensors")
    cached = digits().val.images.some(6)
    expected = predict(trainer.settings, trainer.method.model, cached)
    found = predict(*reloaded(trainer, tmp_path), ImageSet.of(cached.take(slice(None))))
    np.testing.assert_allclose(found.log_probabilities, expected.log_probabilities, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["timm-resnet", "dinov2"])
def test_a_head_may_read_early_layers_too(kind):
    trainer = trainer_on(kind, CLASSIFIER.changed({"epochs": 1}), frozen=True, early_layers=True)
    list(trainer.run())
    net, images = trainer.method.model, digits().val.images.some(6)
    assert net.head.in_features == sum(trainer.encoder.widths.values()) > trainer.encoder.widths["last"]
    from_pixels = net(net.inputs(scaled(images.take(slice(None)), net.device))).logits.log_softmax(dim=1)
    from_cache = predict(trainer.settings, net, images).log_probabilities
    np.testing.assert_allclose(from_pixels.detach(), from_cache, atol=2e-3)


class Watching:
    """An OOD score that keeps the features which it is shown."""

    def score(self, images):
        self.features = images.features
        return np.zeros(len(images.features))


@pytest.mark.parametrize(
    ("kind", "method"),
    [("timm-vit", name) for name in EVERY_METHOD if name != "pbp"] + [("dinov2", "jem"), ("resnet", "classifier")],
)
def test_a_tuned_backbone_is_restored_from_its_weights_alone(kind, method, tmp_path):
    trainer = trainer_on(kind, EVERY_METHOD[method].changed(BRIEF), dropout=0.1)
    list(trainer.run())
    images = digits().val.images.some(4)
    watching = Watching()
    expected = predict(trainer.settings, trainer.method.model, images, Detectors({"watching": watching}, "msp"))
    settings, net = reloaded(trainer, tmp_path)
    np.testing.assert_array_equal(predict(settings, net, images).log_probabilities, expected.log_probabilities)
    np.testing.assert_allclose(representations(settings, net, images).features, watching.features, atol=1e-5)
    assert "mass" not in expected.scores


def test_the_list_of_scores_is_a_setting():
    trainer = trainer_on("timm-resnet", CLASSIFIER.changed({"scores": ("mass",)}))
    scores = predict(trainer.settings, trainer.method.model, digits().val.images.some(2)).scores
    assert list(scores) == ["msp", "logpx", "mass"]
    with pytest.raises(ValueError, match="Did you mean 'knn'"):
        CLASSIFIER.changed({"scores": ("kn",)})


@pytest.mark.parametrize(("kind", "second"), [("timm-resnet", "layer2."), ("resnet", "stages.1."), ("vit", ".1.")])
def test_frozen_stages_keep_their_weights_and_statistics(kind, second):
    trainer = trainer_on(kind, CLASSIFIER.changed(BRIEF), frozen=1)
    list(trainer.run())
    state = trainer.method.net.state_dict()
    names = [name for name in state if name.startswith("body.")]
    moved = [name for name in names if not torch.equal(state[name], weights_of(kind)[name])]
    first_of_second = next(place for place, name in enumerate(names) if second in name and "stages.0" not in name)
    assert first_of_second > 4
    assert moved
    assert set(moved) <= set(names[first_of_second:])
    with pytest.raises(InputError, match="stages"):
        trainer_on(kind, CLASSIFIER, frozen=9)


def test_backbone_lr_scales_the_rate_of_the_body_alone():
    def steps(backbone_lr):
        settings = CLASSIFIER.changed({"optimizer": "sgd", "backbone_lr": backbone_lr})
        trainer = trainer_on("timm-resnet", settings)
        weights = trainer.method.net.head.weight, trainer.method.net.body.model.conv1[0].weight
        before = [weight.clone() for weight in weights]
        trainer.method.step(*trainer.feed.any_batch(trainer.method), 0.1)
        return [float((weight - old).detach().norm()) for weight, old in zip(weights, before, strict=True)]

    (head, body), (slow_head, slow_body) = steps(1.0), steps(0.1)
    assert (slow_head, slow_body) == pytest.approx((head, body / 10), rel=1e-2)


def test_an_interrupted_caching_goes_on_and_gives_the_same_features():
    encoder = trainer_on("timm-resnet", CLASSIFIER, frozen=True, input_size=48).encoder
    pixels = digits().train.pixels
    whole = encoder.file_for(pixels).read_bytes()
    encoder.file_for(pixels).unlink()
    caching = encoder.caching(pixels)
    first = next(caching)
    caching.close()
    assert 0 < first < pixels.shape[0]
    assert min(encoder.caching(pixels)) > first
    assert encoder.file_for(pixels).read_bytes() == whole


def test_a_jem_on_features_is_a_density_and_draws_no_images():
    trainer = trainer_on("timm-resnet", JEM.changed({"lr": 0.03}), frozen=True)
    list(trainer.run())
    net, (inputs, _) = trainer.method.net, trainer.feed.any_batch(trainer.method)
    assert net(inputs).logp.min() > net(30 * inputs).logp.max()
    with pytest.raises(InputError, match="no images"):
        trainer.method.generate(trainer.settings, net, {}, (1, 8, 8), 0, 1)


def test_settings_that_cannot_work_say_why():
    with pytest.raises(ValueError, match="frozen: true"):
        Pbp(network=Network(name="timm/resnet18"))
    with pytest.raises(ValueError, match="choose a backbone"):
        Network(name="resnet18", frozen=True)


class Planted:
    def __reduce__(self):
        return pytest.fail, ("the pickle ran",)


def pickled(folder):
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Planted(), protocol=2))


def configured(**keys):
    def change(folder):
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | keys))

    return change


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("timm-resnet", pickled, "Weights only"),
        ("vit", pickled, "Weights only"),
        ("vit", configured(model_type="mine", auto_map={"AutoModel": "mine.Model"}), "runs no code"),
        ("vit", configured(model_type="bert"), "Cannot use"),
        ("timm-resnet", configured(architecture="resnet18"), "Cannot use"),
        ("timm-resnet", configured(architecture="hf-hub:timm/resnet18"), "no architecture"),
        ("timm-resnet", lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        ("timm-resnet", lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Cannot use"),
    ],
)
def test_an_unfit_folder_is_refused(kind, spoil, message, tmp_path):
    folder = shutil.copytree(saved_backbone(kind)[0], tmp_path / "backbone")
    spoil(folder)
    with pytest.raises(InputError, match=message):
        pretrained_weights(Network(name="mine", path=str(folder)))


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    network = tiny_backbone()
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"pip install '\.\[backbones\]'"):
        pretrained_weights(network)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("timm/resnet18.a1_in1k", 512),
        ("facebook/dinov2-small", 768),
        ("google/vit-base-patch16-224", 1536),
        ("microsoft/resnet-50", 2048),
    ],
)
def test_published_backbones_tell_digits_apart(name, width):
    from sklearn.linear_model import LogisticRegression

    network = Network(name=name, input_size=112)
    weights = pretrained_weights(network)
    settings, net = with_architecture(CLASSIFIER.changed({"network": network}), weights), net_of(network, weights)
    images = digits().train.some(45)
    features = representations(settings, net, images).features
    assert features.shape == (45, width)
    assert LogisticRegression().fit(features[:30], images.labels[:30]).score(features[30:], images.labels[30:]) > 0.7
